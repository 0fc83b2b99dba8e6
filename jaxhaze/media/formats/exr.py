"""OpenEXR. Channels other than the picture's, and the header, pass through."""

import io
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import OpenEXR

from jaxhaze.media.colour import Encoding
from jaxhaze.media.photo import SEVERAL_FRAMES, Photo, Saving, Unsupported

HOLDS = {"grey", "grey with alpha", "alpha", "floats", "linear only", "native colour"}

# The attributes that say how the picture is stored and shown.
_NEEDED = {"compression", "type", "tiles", "lineOrder", "dataWindow", "displayWindow", "chromaticities"}
_NEEDED |= {"pixelAspectRatio", "screenWindowCenter", "screenWindowWidth"}


class Native(NamedTuple):
    header: dict[str, Any]
    channels: dict[str, np.ndarray]
    #: Those of `channels` that are the photo's.
    names: list[str]


def size(path: Path) -> tuple[int, int]:
    with path.open("rb") as file:
        first, last = OpenEXR.File(file, header_only=True).header()["dataWindow"]
    return int(last[1]) - int(first[1]) + 1, int(last[0]) - int(first[0]) + 1


def read(path: Path) -> Photo:
    with path.open("rb") as stream:
        file = OpenEXR.File(stream, separate_channels=True)
    if not file.parts:
        raise ValueError("its pixels cannot be read")
    if len(file.parts) > 1:
        raise Unsupported(SEVERAL_FRAMES)
    channels = {name: channel.pixels for name, channel in file.channels().items()}
    header = {name: value for name, value in file.header().items() if name not in ("channels", "preview")}
    names = list("RGB") if channels.keys() >= set("RGB") else [name for name in channels if name != "A"]
    if len(names) != 1 and names != list("RGB"):
        raise Unsupported(f"has no R, G and B channels, only {', '.join(channels)}")
    names += ["A"] * ("A" in channels)
    pixels = np.dstack([channels[name] for name in names]).astype(np.float32)
    if "A" in names:
        pixels[..., :-1] /= _coverage(pixels)
    extras = {"the other channels": channels.keys() - set(names), "the header's attributes": header.keys() - _NEEDED}
    return Photo(
        pixels,
        "exr",
        encoding=Encoding.of(1.0, header.get("chromaticities")),
        native=Native(header, channels, names),
        native_names=tuple(name for name, present in extras.items() if present),
    )


def write(file: BinaryIO, photo: Photo, saving: Saving) -> None:
    pixels = photo.pixels.copy()
    plain = dict(compression=OpenEXR.ZIP_COMPRESSION, type=OpenEXR.scanlineimage)
    header, channels, names = photo.native or Native(plain, {}, list(("Y", "YA", "RGB", "RGBA")[pixels.shape[2] - 1]))
    if "A" in names:
        pixels[..., :-1] *= _coverage(pixels)
    channels = channels | {
        name: np.ascontiguousarray(pixels[..., index], channels.get(name, pixels).dtype)
        for index, name in enumerate(names)
    }
    header = {name: value for name, value in header.items() if name in _NEEDED or not saving.strip_metadata}
    # Through memory, because the library would hide an error of the disk.
    OpenEXR.File(header, channels).write(stream := io.BytesIO())
    file.write(stream.getbuffer())


def _coverage(pixels: np.ndarray) -> np.ndarray:
    """What EXR's colours are multiplied by. Those with no alpha at all are a glow, and stay as they are."""
    return np.where(pixels[..., -1:] > 0, pixels[..., -1:], 1)
