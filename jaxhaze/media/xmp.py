"""The few XMP properties that dehazing reads or changes. The rest of a packet stays byte for byte."""

import re
from collections.abc import Callable

_PANORAMA = (
    *("ProjectionType", "UsePanoramaViewer", "FullPanoWidthPixels", "FullPanoHeightPixels"),
    *(f"CroppedArea{name}Pixels" for name in ("ImageWidth", "ImageHeight", "Left", "Top")),
)

# Regions come in three schemas. The Metadata Working Group's give a centre, IPTC's a corner, and Microsoft's give
# "left, top, width, height" in one property.
_MWG_AREA = "mwg-rs:Area"
_IPTC_BOUNDARY = "Iptc4xmpExt:RegionBoundary"
_NUMBER = rb"-?\d*\.?\d+(?:[eE][-+]?\d+)?"
_RECTANGLE = rb"(MPReg:Rectangle(?:\s*=\s*[\"']|>)\s*)" + rb"\s*,\s*".join([b"(%s)" % _NUMBER] * 4)


def value(packet: bytes | None, name: str) -> str | None:
    match = re.search(_pattern(name), packet or b"")
    return match[2].decode() if match else None


def with_value(packet: bytes, name: str, new: object) -> bytes:
    """Changes a property if it is there."""
    return re.sub(_pattern(name), lambda match: match[1] + str(new).encode(), packet)


def without_clip(packet: bytes | None) -> bytes | None:
    """So that a gallery does not look for a motion photo's clip which stayed behind."""
    return packet and with_value(with_value(packet, "Camera:MicroVideo", 0), "Camera:MotionPhoto", 0)


def wraps_around(packet: bytes | None) -> bool:
    """Whether it marks a panorama whose left and right edges meet."""
    full, shown = (value(packet, f"GPano:{name}WidthPixels") for name in ("FullPano", "CroppedAreaImage"))
    return value(packet, "GPano:ProjectionType") in ("equirectangular", "cylindrical") and (full or shown) == (
        shown or full
    )


def only_projection(packet: bytes | None) -> bytes | None:
    """A packet with just what a viewer needs to show a panorama."""
    found = "".join(f' GPano:{name}="{text}"' for name in _PANORAMA if (text := value(packet, f"GPano:{name}")))
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description rdf:about="" xmlns:GPano="http://ns.google.com/photos/1.0/panorama/"{found}/>'
        "</rdf:RDF></x:xmpmeta>".encode()
        if found
        else None
    )


def transpose_regions(packet: bytes, height: int, width: int) -> bytes:
    """Swaps x and y in the marked regions, such as faces. The size is the picture's afterwards."""

    def area(text: bytes) -> bytes:
        return _swap(_swap(text, "stArea:x", "stArea:y"), "stArea:w", "stArea:h")

    def boundary(text: bytes) -> bytes:
        if value(text, ":rbUnit") != "pixel":  # a circle's radius is a share of the width
            text = _with_numbers(text, ":rbRx", lambda radius: radius * height / width)
        return _swap(_swap(text, ":rbX", ":rbY"), ":rbW", ":rbH")

    packet = _within(packet, "mwg-rs:AppliedToDimensions", lambda text: _swap(text, "stDim:w", "stDim:h"))
    packet = _within(packet, _MWG_AREA, area)
    packet = _within(packet, _IPTC_BOUNDARY, boundary)
    return re.sub(_RECTANGLE, rb"\1\3, \2, \5, \4", packet)


def mirror_regions(packet: bytes, axis: str, length: int) -> bytes:
    """Mirrors the marked regions along "x" or "y", which is `length` pixels long."""

    def area(text: bytes) -> bytes:
        whole = length if value(text, "stArea:unit") == "pixel" else 1
        return _with_numbers(text, f"stArea:{axis}", lambda centre: whole - centre)

    def boundary(text: bytes) -> bytes:
        whole = length if value(text, ":rbUnit") == "pixel" else 1
        extent = re.search(_pattern(":rbW" if axis == "x" else ":rbH", _NUMBER), text)
        far_edge = whole - float(extent[2]) if extent else whole
        return _with_numbers(text, f":rb{axis.upper()}", lambda corner: far_edge - corner)

    def rectangle(match: re.Match[bytes]) -> bytes:
        left, top, width, height = map(float, match.groups()[1:])
        if axis == "x":
            left = 1 - left - width
        else:
            top = 1 - top - height
        return match[1] + b"%g, %g, %g, %g" % (left, top, width, height)

    packet = _within(packet, _MWG_AREA, area)
    packet = _within(packet, _IPTC_BOUNDARY, boundary)
    return re.sub(_RECTANGLE, rectangle, packet)


def _within(packet: bytes, name: str, change: Callable[[bytes], bytes]) -> bytes:
    """Changes the text of each element of this name."""
    element = rf"(?s)<{name}\b[^<>]*/>|<{name}\b.*?</{name}>"
    return re.sub(element.encode(), lambda match: change(match[0]), packet)


def _swap(text: bytes, first: str, second: str) -> bytes:
    other = {first.encode(): second.encode(), second.encode(): first.encode()}
    return re.sub(rf"({first}|{second})\b".encode(), lambda match: other[match[0]], text)


def _with_numbers(text: bytes, name: str, change: Callable[[float], float]) -> bytes:
    return re.sub(_pattern(name, _NUMBER), lambda match: match[1] + b"%g" % change(float(match[2])), text)


def _pattern(name: str, content: bytes = rb"[\w.-]+") -> bytes:
    """Matches a property's start and then its content, as an attribute or as an element."""
    return rb"((?<!/)%s(?:\s*=\s*[\"']|>\s*))(%s)" % (name.encode(), content)
