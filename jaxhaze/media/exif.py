"""EXIF, edited where it lies. Maker notes point into the block by position, so nothing in it may move."""

import contextlib
import io
import logging
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import tifffile

# It logs the oddities of real cameras' files, about which a user can do nothing.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

ORIENTATION, MAKER_NOTE, EXIF_IFD, GPS_IFD, INTEROP_IFD = 274, 37500, 34665, 34853, 40965
POINTERS = (EXIF_IFD, GPS_IFD, INTEROP_IFD)
_THUMBNAIL, _THUMBNAIL_LENGTH, _COLOUR_SPACE, _WIDTH, _HEIGHT = 513, 514, 40961, 40962, 40963
_SUBJECT_AREA, _SUBJECT_LOCATION = 37396, 41492
_ASCII, _SHORT, _LONG = 2, 3, 4

#: The tags of a first directory that describe the picture, and not how it is stored.
DESCRIPTIVE = {
    269,
    270,
    271,
    272,
    274,
    282,
    283,
    285,
    296,
    305,
    306,
    315,
    316,
    18246,
    18249,
    33432,
    *range(40091, 40096),
}

# What a block that is cut short or scrambled raises. Such a block is passed on as it is.
_UNREADABLE = (ValueError, TypeError, KeyError, IndexError, struct.error)


class Entry(NamedTuple):
    """A tag as it is stored, in the order of tifffile's `extratags`."""

    code: int
    type: int
    length: int
    value: bytes


def orientation(block: bytes | None) -> int | None:
    with contextlib.suppress(*_UNREADABLE), _opened(block) as file:
        return int(directory(file)[ORIENTATION].value)
    return None


def says_adobe_rgb(block: bytes | None) -> bool:
    """Cameras mark Adobe RGB with no profile, by the DCF standard's "R03"."""
    with contextlib.suppress(*_UNREADABLE), _opened(block) as file:
        return directory(file, EXIF_IFD, INTEROP_IFD)[1].value == "R03"
    return False


def has_maker_notes(block: bytes) -> bool:
    with contextlib.suppress(*_UNREADABLE), _opened(block) as file:
        return MAKER_NOTE in directory(file, EXIF_IFD)
    return False


def as_srgb(block: bytes) -> bytes:
    """Removes the mark for Adobe RGB."""
    if not says_adobe_rgb(block):
        return block
    edited = bytearray(block.replace(b"R03\0", b"R98\0"))
    with contextlib.suppress(*_UNREADABLE), _opened(block) as file:
        struct.pack_into(file.byteorder + "H", edited, directory(file, EXIF_IFD)[_COLOUR_SPACE].valueoffset, 1)
    return bytes(edited)


def adobe_rgb_mark() -> bytes:
    """A block that says only Adobe RGB."""
    shot = {
        _COLOUR_SPACE: Entry(_COLOUR_SPACE, _SHORT, 1, b"\xff\xff"),
        INTEROP_IFD: {1: Entry(1, _ASCII, 4, b"R03\0")},
    }
    return _serialised({EXIF_IFD: shot}, "<")


def updated(block: bytes, new_orientation: int, shape: tuple[int, ...]) -> bytes:
    """For an edited picture of `shape`. The thumbnail, which shows it as it was, is erased."""
    edited = bytearray(block)
    with contextlib.suppress(*_UNREADABLE), _opened(block) as file:
        order, first = file.byteorder, directory(file)

        def put(tag: Any, value: int) -> None:
            struct.pack_into(order + ("I" if tag.dtype == _LONG else "H"), edited, tag.valueoffset, value)

        if ORIENTATION in first:
            put(first[ORIENTATION], new_orientation)
        shot = directory(file, EXIF_IFD)
        if _WIDTH in shot and _HEIGHT in shot and (shot[_WIDTH].value, shot[_HEIGHT].value) == shape[:2]:
            put(shot[_WIDTH], shape[1])
            put(shot[_HEIGHT], shape[0])
        link = _entries_end(file, _first_offset(file))
        (second,) = struct.unpack_from(order + "I", block, link)
        struct.pack_into(order + "I", edited, link, 0)
        if second and _THUMBNAIL in (thumbnail := _tags(file, second)):
            (start,), (length,) = thumbnail[_THUMBNAIL].value, thumbnail[_THUMBNAIL_LENGTH].value
            if block.startswith(b"\xff\xd8", start):
                edited[start : start + length] = bytes(length if start + length < len(block) else 0)
    return bytes(edited)


def transpose_subject(block: bytes) -> bytes:
    """Swaps x and y in the place of the main subject."""
    return _with_subject(block, lambda x, y, *size: (y, x, *reversed(size)))


def mirror_subject(block: bytes, axis: str, length: int) -> bytes:
    """Mirrors the place of the main subject along "x" or "y", which is `length` pixels long."""
    if axis == "x":
        return _with_subject(block, lambda x, y, *size: (max(0, length - 1 - x), y, *size))
    return _with_subject(block, lambda x, y, *size: (x, max(0, length - 1 - y), *size))


def _with_subject(block: bytes, move: Callable[..., tuple[int, ...]]) -> bytes:
    edited = bytearray(block)
    with contextlib.suppress(*_UNREADABLE), _opened(block) as file:
        for code, tag in directory(file, EXIF_IFD).items():
            if code in (_SUBJECT_AREA, _SUBJECT_LOCATION) and tag.dtype == _SHORT:
                numbers = struct.Struct(f"{file.byteorder}{tag.count}H")
                moved = numbers.pack(*move(*numbers.unpack_from(block, tag.valueoffset)))
                edited[tag.valueoffset : tag.valueoffset + len(moved)] = moved
    return bytes(edited)


def without_orientation(block: bytes) -> bytes:
    """For libraries that would otherwise rewrite the block to take that tag out."""
    with contextlib.suppress(*_UNREADABLE), _opened(block) as file:
        start, place = _first_offset(file), directory(file)[ORIENTATION].offset
        end = _entries_end(file, start) + 4
        count = struct.pack(file.byteorder + "H", (end - start) // 12 - 1)
        return block[:start] + count + block[start + 2 : place] + block[place + 12 : end] + bytes(12) + block[end:]
    return block


def from_tiff(file: tifffile.TiffFile) -> tuple[bytes | None, bool]:
    """A TIFF's EXIF as a block of its own, and whether maker notes had to stay behind because they cannot move."""

    def copied(*path: int) -> dict[int, Any]:
        tags = directory(file, *path)
        kept = {code: entry(file, tag) for code, tag in tags.items() if (path or code in DESCRIPTIVE)}
        kept.pop(MAKER_NOTE, None)
        return kept | {code: copied(*path, code) for code in POINTERS if code in tags and code not in path}

    first = copied()
    return _serialised(first, file.byteorder) if first else None, MAKER_NOTE in directory(file, EXIF_IFD)


def first_entries(block: bytes) -> tuple[str, dict[int, Entry]]:
    """The block's byte order, and what a TIFF that begins with the block should have in its own first directory."""
    with contextlib.suppress(*_UNREADABLE), _opened(block) as file:
        tags = {code: tag for code, tag in directory(file).items() if code in DESCRIPTIVE or code in POINTERS}
        return file.byteorder, {code: entry(file, tag) for code, tag in tags.items()}
    return "<", {}


def directory(file: tifffile.TiffFile, *path: int) -> dict[int, Any]:
    """The tags of the first directory, or of the one that the pointers in `path` lead to."""
    tags = _tags(file, _first_offset(file))
    for code in path:
        # tifffile takes a pointer's value to be the directory itself, which lies at `valueoffset`.
        tags = _tags(file, tags[code].valueoffset) if code in tags else {}
    return tags


def entry(file: tifffile.TiffFile, tag: Any) -> Entry:
    if tag.code in POINTERS:
        return Entry(tag.code, _LONG, 1, struct.pack(file.byteorder + "I", tag.valueoffset % 2**32))
    file.filehandle.seek(tag.valueoffset)
    return Entry(tag.code, int(tag.dtype), tag.count, file.filehandle.read(tag.valuebytecount))


def _opened(block: bytes | None) -> tifffile.TiffFile:
    if not block:
        raise ValueError("there is no EXIF")
    return tifffile.TiffFile(io.BytesIO(block))


def _first_offset(file: tifffile.TiffFile) -> int:
    return file.pages.first.offset


def _entries_end(file: tifffile.TiffFile, offset: int) -> int:
    file.filehandle.seek(offset)
    (count,) = struct.unpack(file.tiff.tagnoformat, file.filehandle.read(file.tiff.tagnosize))
    return offset + file.tiff.tagnosize + min(count, 4096) * file.tiff.tagsize


def _tags(file: tifffile.TiffFile, offset: int) -> dict[int, Any]:
    def readable() -> Iterator[Any]:
        for place in range(offset + file.tiff.tagnosize, _entries_end(file, offset), file.tiff.tagsize):
            with contextlib.suppress(*_UNREADABLE):
                yield tifffile.TiffTag.fromfile(file, offset=place)

    with contextlib.suppress(struct.error):
        return {tag.code: tag for tag in readable()}
    return {}


def _serialised(first: Mapping[int, Any], order: str) -> bytes:
    """A block from entries by code. A pointer's code holds such a mapping in turn."""
    block = bytearray(8)

    def appended(data: bytes) -> bytes:
        place = len(block)
        block.extend(data + bytes(len(data) % 2))
        return struct.pack(order + "I", place)

    def add(tags: Mapping[int, Any]) -> bytes:
        table = struct.pack(order + "H", len(tags))
        for code, item in sorted(tags.items()):
            _, kind, length, value = item if isinstance(item, Entry) else Entry(code, _LONG, 1, add(item))
            table += struct.pack(order + "HHI4s", code, kind, length, value if len(value) <= 4 else appended(value))
        return appended(table + bytes(4))

    start = add(first)
    return (b"II*\0" if order == "<" else b"MM\0*") + start + block[8:]
