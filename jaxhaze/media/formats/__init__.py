"""One module for each image format.

A module has `size(path)`, which is upright, and `read(path)`. One that can be written also has `write(file, photo,
saving)`, which may return the names of what it left out, and `HOLDS`, the kinds of pixels and metadata that it takes.
"""

import importlib
import re
from pathlib import Path
from types import ModuleType

from jaxhaze.errors import JaxhazeError

#: The formats that are read and written, by their endings.
FORMATS = {
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"), "jpeg"),
    **dict.fromkeys((".tif", ".tiff"), "tiff"),
    **dict.fromkeys((".heic", ".heif", ".hif"), "heic"),
    **{f".{name}": name for name in ("png", "webp", "bmp", "avif", "jxl", "exr")},
}
ENDINGS = "jpg, png, tif, webp, bmp, avif, heic, jxl and exr"

RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".kdc", ".mef", ".mos", ".mrw"),
    *(".nef", ".nrw", ".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srf", ".srw"),
)

_SIGNATURES = {
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG",
    "webp": rb"RIFF....WEBP",
    "bmp": rb"BM",
    "avif": rb"....ftyp(....){0,12}avi[fs]",
    "heic": rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)",
    "jxl": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "exr": rb"v/1\x01",
    "tiff": rb"II[*+]\0|MM\0[*+]",
}


def identify(path: Path) -> str:
    """By content. Raw files go by their endings, because most of them look like TIFF."""
    with path.open("rb") as file:
        start = file.read(64)
    found = next((name for name, signature in _SIGNATURES.items() if re.match(signature, start, re.DOTALL)), None)
    if start and path.suffix.lower() in RAW_SUFFIXES and found in (None, "tiff"):
        return "raw"
    if not found:
        raise JaxhazeError(f"{path} is " + (f"not a picture in a known format ({ENDINGS})" if start else "empty"))
    return found


def module(format: str, path: Path) -> ModuleType:
    """A format that is not in the base install has an extra of its own name."""
    try:
        return importlib.import_module(f"{__name__}.{format}")
    except ModuleNotFoundError:
        raise JaxhazeError(f"{path} {needs_extra(format)}") from None


def needs_extra(name: str) -> str:
    return f'needs the {name} extra; in jaxhaze\'s folder, run: pip install ".[{name}]"'
