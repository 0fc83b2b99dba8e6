"""JPEG. Pillow lists the segments and encodes. simplejpeg decodes, because it reports damage where Pillow fills in."""

import contextlib
import io
import re
import struct
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import simplejpeg
from PIL import JpegImagePlugin
from PIL.JpegImagePlugin import JpegImageFile

from jaxhaze.arrays import Pixels
from jaxhaze.media import orientation
from jaxhaze.media.formats import pillow
from jaxhaze.media.photo import Metadata, Photo, Saving

HOLDS = {"grey", "exif", "xmp", "iptc", "icc"}

_EXIF, _XMP, _ICC = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0", b"ICC_PROFILE\0"
_JFIF, _PHOTOSHOP, _INDEX = b"JFIF", b"Photoshop 3.0\0", b"MPF\0"
_IPTC_RESOURCE = 0x0404
_SEGMENT_BYTES = 65533

# libjpeg's other complaints are about sound files from real cameras.
_LOST_PIXELS = re.compile("premature end|bad Huffman|bad arithmetic|instead of RST", re.IGNORECASE)

#: A marker's name as Pillow has it, such as APP1, and the segment's content.
Segment = tuple[str, bytes]


class Native(NamedTuple):
    #: Pillow's options for the source's tables and chroma.
    coding: dict[str, Any]
    #: All but EXIF, XMP and the profile.
    segments: list[Segment]
    #: What follows the picture: a gain map, a motion photo's clip, or a maker's own data.
    trailer: bytes
    #: The entries of the index to pictures in the trailer, with their offsets counted from the trailer's start.
    attached: list[dict[str, Any]]
    orientation: int


def size(path: Path) -> tuple[int, int]:
    with JpegImageFile(path) as image:
        return orientation.upright_size(image.height, image.width, orientation.stated(pillow.metadata_of(image)))


def read(path: Path) -> Photo:
    data = path.read_bytes()
    image = JpegImageFile(stream := io.BytesIO(data))
    # Within a scan, this pair of bytes can only be the picture's end.
    end = data.find(b"\xff\xd9", stream.tell()) + 2
    if end == 1:
        raise ValueError("the picture has no end")
    metadata = pillow.metadata_of(image)._replace(iptc=image.info.get("photoshop", {}).get(_IPTC_RESOURCE))
    turned, index, trailer, lost = orientation.stated(metadata), _index(image, end), data[end:], []
    kinds = " ".join(entry["Attribute"]["MPType"] for entry in index[1:])
    if "Multi-Frame" in kinds:
        lost.append("the other views of a stereo or multi-picture file")
    if "Multi-Frame" in kinds or "Thumbnail" in kinds:  # they would still be hazy
        lost += ["the gain map"] * ("Undefined" in kinds)
        index, trailer = [], trailer[max(entry["InTrailer"] + entry["Size"] for entry in index[1:]) :]
    if any(_is_signature(segment) for segment in image.applist):
        lost.append("the content credentials, which sign the unedited picture")
    segments = [s for s in image.applist if _is_carried(s) and (index or not s[1].startswith(_INDEX))]
    native = Native(_coding(image), segments, trailer if trailer.strip(b"\0\xff") else b"", index, turned)
    return Photo(
        _decoded(image, data),
        "jpeg",
        metadata,
        native=native,
        native_names=_names(native, image),
        lost=tuple(lost),
        orientation=turned,
    )


def write(file: BinaryIO, photo: Photo, saving: Saving) -> list[str]:
    pixels, metadata = photo.pixels, photo.metadata
    native = photo.native or Native(dict(quality=95, subsampling=2 if photo.format == "heic" else 0), [], b"", [], 1)
    if saving.strip_metadata:
        native = Native(native.coding, [], b"", [], 1)
    if native.attached:  # a gain map lies as the picture was stored, so the picture must too
        pixels, metadata = orientation.as_stored(pixels, metadata, native.orientation)
    coding = native.coding | (dict(quality=saving.quality, qtables=None) if saving.quality else {})
    pillow.from_pixels(pixels).save(stream := io.BytesIO(), "jpeg", dpi=metadata.dpi or (0, 0), **coding)

    # Pillow begins with the start marker and 18 bytes of JFIF, which a camera's file does not have.
    encoded = stream.getbuffer()
    own = native.segments if photo.native and not saving.strip_metadata else [("APP0", bytes(encoded[6:20]))]
    shared, too_large = _shared_segments(metadata, iptc=not photo.native)
    segments = sorted([*shared, *own], key=lambda segment: not segment[1].startswith(_JFIF))
    header = b"\xff\xd8" + b"".join(map(_packed, segments))
    if native.attached:
        header = _reindexed(header, segments, native.attached, len(header) + len(encoded) - 20)
    file.writelines((header, encoded[20:], native.trailer))
    return too_large


def _decoded(image: JpegImageFile, data: bytes) -> Pixels:
    try:
        pixels = simplejpeg.decode_jpeg(data, {"L": "GRAY"}.get(image.mode, image.mode), strict=True)
    except ValueError as error:
        if _LOST_PIXELS.search(str(error)):
            raise
        return pillow.to_pixels(image)
    return pillow.to_pixels(image) if image.mode == "CMYK" else pixels


def _coding(image: JpegImageFile) -> dict[str, Any]:
    if image.mode == "CMYK":
        return dict(quality=95, subsampling=0)
    subsampling, progressive = max(0, JpegImagePlugin.get_sampling(image)), "progressive" in image.info
    return dict(qtables=list(image.quantization.values()), subsampling=subsampling, progressive=progressive)


def _is_signature(segment: Segment) -> bool:
    return segment[0] == "APP11" and b"jumb" in segment[1][:24]


def _is_carried(segment: Segment) -> bool:
    marker, content = segment
    # Adobe's segment says how the colours were coded, and only YCbCr is written.
    other_coding = marker == "APP14" and content.startswith(b"Adobe") and content[11:12] != b"\1"
    return not (content.startswith((_EXIF, _XMP, _ICC, b"JFXX")) or other_coding or _is_signature(segment))


def _names(native: Native, image: JpegImageFile) -> tuple[str, ...]:
    plain = (_JFIF, _INDEX, _PHOTOSHOP, b"Adobe", b"urn:iso")
    others = dict.fromkeys(marker for marker, content in native.segments if not content.startswith(plain))
    names = {
        "the gain map": native.attached,
        "the clip or other data after the picture": native.trailer and not native.attached,
        "Photoshop's own data": image.info.get("photoshop", {}).keys() - {_IPTC_RESOURCE, 0x0425},
        f"the JPEG segments {' and '.join(others)}": others,
    }
    return tuple(name for name, present in names.items() if present)


def _shared_segments(metadata: Metadata, iptc: bool) -> tuple[list[Segment], list[str]]:
    """Those that fit, and the names of the rest."""
    wanted = {
        "EXIF": metadata.exif and ("APP1", _EXIF + metadata.exif),
        "XMP": metadata.xmp and ("APP1", _XMP + metadata.xmp),
        "IPTC": iptc and metadata.iptc and ("APP13", _PHOTOSHOP + _resource(_IPTC_RESOURCE, metadata.iptc)),
    }
    present = {name: segment for name, segment in wanted.items() if segment}
    too_large = [name for name, (_, content) in present.items() if len(content) > _SEGMENT_BYTES]
    step, icc = _SEGMENT_BYTES - len(_ICC) - 2, metadata.icc or b""
    parts = [icc[start : start + step] for start in range(0, len(icc), step)]
    profile = [("APP2", _ICC + bytes((number, len(parts))) + part) for number, part in enumerate(parts, 1)]
    return [segment for name, segment in present.items() if name not in too_large] + profile, too_large


def _resource(code: int, content: bytes) -> bytes:
    return struct.pack(">4sHHI", b"8BIM", code, 0, len(content)) + content + bytes(len(content) % 2)


def _packed(segment: Segment) -> bytes:
    marker, content = segment
    return struct.pack(">BBH", 0xFF, 0xFE if marker == "COM" else 0xE0 + int(marker[3:]), len(content) + 2) + content


def _index(image: JpegImageFile, end: int) -> list[dict[str, Any]]:
    """Empty unless the file has a sound index to further pictures."""
    with contextlib.suppress(SyntaxError, TypeError, KeyError):
        entries = JpegImagePlugin._getmp(image)[0xB002]  # type: ignore[index]
        entries = [entry | {"InTrailer": image.info["mpoffset"] + entry["DataOffset"] - end} for entry in entries]
        if len(entries) > 1 and all(entry["InTrailer"] >= 0 for entry in entries[1:]):
            return entries
    return []


def _reindexed(header: bytes, segments: list[Segment], index: list[dict[str, Any]], length: int) -> bytes:
    """Gives the index the new `length` of the first picture, and so the new places of the others."""
    old = new = next(content for _, content in segments if content.startswith(_INDEX))
    origin, layout = header.index(old) + len(_INDEX), ">II" if old[4:6] == b"MM" else "<II"
    for number, entry in enumerate(index):
        moved = (entry["Size"], length + entry["InTrailer"] - origin) if number else (length, 0)
        before, _, after = new.rpartition(struct.pack(layout, entry["Size"], entry["DataOffset"]))
        new = before + struct.pack(layout, *moved) + after
    return header.replace(old, new, 1)
