"""The few XMP properties that dehazing reads or changes. The rest of a packet stays byte for byte."""

import re

_PANORAMA = (
    *("ProjectionType", "UsePanoramaViewer", "FullPanoWidthPixels", "FullPanoHeightPixels"),
    *(f"CroppedArea{name}Pixels" for name in ("ImageWidth", "ImageHeight", "Left", "Top")),
)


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


def _pattern(name: str) -> bytes:
    """A word or a number, as an attribute or as an element."""
    return rb"((?<!/)%s(?:\s*=\s*[\"']|>\s*))([\w.-]+)" % name.encode()
