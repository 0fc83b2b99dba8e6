"""The container that HEIC and AVIF share, through libheif."""

from pathlib import Path
from typing import Any

import pi_heif

from jaxhaze.media import xmp
from jaxhaze.media.photo import Metadata

_UNSPECIFIED = (2, 2)


def opened(path: Path) -> Any:
    """Nothing is decoded yet."""
    with path.open("rb") as file:
        return pi_heif.open_heif(file, convert_hdr_to_8bit=False)


def metadata_of(file: Any) -> tuple[Metadata, tuple[str, ...]]:
    """With the names of what cannot be carried."""
    info, nclx = file.info, file.info.get("nclx_profile")
    cicp = (nclx["color_primaries"], nclx["transfer_characteristics"]) if nclx else _UNSPECIFIED
    block = (info.get("exif") or b"").removeprefix(b"Exif\0\0")
    metadata = Metadata(
        block or None,
        xmp.without_clip(info.get("xmp")),
        None,
        info.get("icc_profile"),
        None if cicp == _UNSPECIFIED else cicp,
    )
    extras = {
        "the gain map": any("gainmap" in kind for kind in info.get("aux", ())),
        "the clip": metadata.xmp != info.get("xmp"),
        "the mattes": any("gainmap" not in kind for kind in info.get("aux", ())),
        "the depth map": info.get("depth_images"),
        "the file's other pictures": len(file) > 1,
    }
    return metadata, tuple(name for name, present in extras.items() if present)
