"""The container that HEIC and AVIF share (ISO 23008-12), for what their decoders do not tell."""

import dataclasses
import io
import struct
from collections.abc import Iterator

from jaxhaze.media.photo import SEVERAL_FRAMES, Unsupported

#: A box's four-letter kind, and its content.
Box = tuple[bytes, bytes]

_PICTURES = (b"av01", b"hvc1", b"grid", b"iovl", b"iden", b"jpeg")
_UNSPECIFIED = (2, 2)


@dataclasses.dataclass(frozen=True)
class Contents:
    #: The kind of each item, less the main picture and those that belong to another, as tiles and thumbnails do.
    other_items: list[bytes]
    #: The properties of every item, and of the main picture.
    properties: list[Box]
    main: list[Box]

    def cicp(self) -> tuple[int, int] | None:
        """Returns the codes for the main picture's primaries and transfer curve."""
        for kind, content in self.main:
            if kind == b"colr" and content.startswith(b"nclx"):
                codes = struct.unpack_from(">HH", content, 4)
                return None if codes == _UNSPECIFIED else codes
        return None

    def lost(self) -> list[str]:
        """Names the pictures that the file holds beside its main one."""
        names = []
        if b"tmap" in self.other_items:
            names.append("the gain map")
        for kind, content in self.properties:
            if kind != b"auxC" or b"auxiliary:alpha" in content or b"auxid:1" in content:
                continue
            if b"gainmap" in content:
                names.append("the gain map")
            elif b"auxiliary:depth" in content or b"auxid:2" in content:
                names.append("the depth map")
            else:
                names.append("the mattes")
        if any(kind in _PICTURES for kind in self.other_items):
            names.append("the file's other pictures")
        return list(dict.fromkeys(names))


def contents(data: bytes) -> Contents:
    """Reads a file's table of contents."""
    file = dict(_boxes(data))
    if b"meta" not in file and b"moov" in file:
        raise Unsupported(SEVERAL_FRAMES)
    # Many boxes begin with four bytes of version and flags. Later versions have wider numbers.
    meta = dict(_boxes(file[b"meta"][4:]))
    main = int.from_bytes(meta[b"pitm"][4:])
    skipped = {main, *_dependent_items(meta.get(b"iref", bytes(4)))}
    others = [kind for item, kind in _items(meta[b"iinf"]) if item not in skipped]
    tables = list(_boxes(meta[b"iprp"]))
    properties = list(_boxes(dict(tables)[b"ipco"]))
    numbers = [number for kind, table in tables if kind == b"ipma" for number in _property_numbers(table, main)]
    return Contents(others, properties, [properties[number - 1] for number in numbers if number])


def _boxes(data: bytes) -> Iterator[Box]:
    start = 0
    while start + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        header = 8
        if length == 1:  # the length follows, in 64 bits
            (length,) = struct.unpack_from(">Q", data, start + 8)
            header = 16
        end = start + length if length else len(data)
        yield kind, data[start + header : end]
        start = end


def _items(iinf: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields each item's number and kind."""
    for _, entry in _boxes(iinf[8 if iinf[0] else 6 :]):
        yield struct.unpack_from(">I2x4s" if entry[0] > 2 else ">H2x4s", entry, 4)


def _dependent_items(iref: bytes) -> Iterator[int]:
    number = "I" if iref[0] else "H"
    for kind, reference in _boxes(iref[4:]):
        source, count = struct.unpack_from(f">{number}H", reference)
        if kind in (b"thmb", b"auxl"):
            yield source
        elif kind == b"dimg":
            yield from struct.unpack_from(f">{count}{number}", reference, struct.calcsize(f">{number}H"))


def _property_numbers(ipma: bytes, item: int) -> list[int]:
    """Returns which properties an item has, counted from 1."""
    stream = io.BytesIO(ipma[8:])
    width = 2 if ipma[3] & 1 else 1
    while owner := stream.read(4 if ipma[0] else 2):
        numbers = [int.from_bytes(stream.read(width)) for _ in range(stream.read(1)[0])]
        if int.from_bytes(owner) == item:
            return [number % 2 ** (8 * width - 1) for number in numbers]  # the top bit means "essential"
    return []
