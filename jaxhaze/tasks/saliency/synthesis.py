"""Writing rendered focal stacks to disk, in the raw layout of the published sets."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import Field
from tqdm.auto import tqdm

from jaxhaze.data.camouflage import camouflage
from jaxhaze.data.focus import BLUR, MAX_SLICES, SLICES, Flaws, render_stack
from jaxhaze.data.records import Record
from jaxhaze.errors import JaxhazeError, listing
from jaxhaze.media.atomic import sole_writer
from jaxhaze.media.files import check_outputs
from jaxhaze.media.image_writer import write_photo
from jaxhaze.media.photo import Photo
from jaxhaze.media.pixels import to_stored
from jaxhaze.settings import parse
from jaxhaze.tasks.task import Synthesis


class Rendering(Flaws):
    slices: int = Field(default=SLICES, ge=1, le=MAX_SLICES)
    blur: float = Field(default=BLUR, ge=0, le=1)


_LENS = dict(slices=8, unevenness=1.0, breathing=0.015, noise=0.015)

#: The settings that each recipe starts from. `camouflage` also remakes the scenes.
RECIPES = {"lens": _LENS, "camouflage": _LENS}

_CAMOUFLAGE_SIZE = 256


def write_stacks(records: Sequence[Record], request: Synthesis) -> int:
    """Writes allfocus/, focalstack/ and, where there are masks, GT/. Returns the number of scenes."""
    if request.copies > 1:
        raise JaxhazeError("a scene has one focal stack, so --copies is for haze only")
    if request.recipe and request.recipe not in RECIPES:
        raise JaxhazeError(f"unknown recipe {request.recipe!r}; those for light fields are {', '.join(RECIPES)}")
    if camouflaged := request.recipe == "camouflage":
        _require_objects(records)
    rendering = parse(Rendering, {**RECIPES.get(request.recipe or "", {}), **request.settings})
    out = request.output

    def place(record: Record, folder: str, ending: str = "") -> Path:
        group, _, stem = record.name.rpartition("/")
        return out / group / folder / f"{stem}{ending}.png"

    def slice_path(record: Record, index: int) -> Path:
        return place(record, "focalstack", f"__refocus_{index:02}")

    def paths(record: Record) -> list[Path]:
        folders = ("allfocus", "GT") if record.labels else ("allfocus",)
        slices = [slice_path(record, index) for index in range(rendering.slices)]
        return [*slices, *(place(record, folder) for folder in folders)]

    def write_scene(record: Record) -> None:
        rng = np.random.default_rng([request.seed, zlib.crc32(record.name.encode(errors="surrogateescape"))])
        arrays = camouflage(record.read(), _CAMOUFLAGE_SIZE, rng) if camouflaged else record.read()
        stack = render_stack(arrays["image"], arrays["depth"], rendering.slices, rendering.blur, rendering, rng)
        pictures = [*stack, *(to_stored(arrays[name], np.uint8) for name in ("image", *record.labels))]
        for path, picture in zip(paths(record), pictures, strict=True):
            write_photo(path, Photo(picture), like=record.files)

    with sole_writer(out):
        check_outputs([path for record in records for path in paths(record)], [request.scenes], request.overwrite)
        for record in records:
            if (spare := slice_path(record, rendering.slices)).exists():
                raise JaxhazeError(
                    f"{spare} is from a longer stack, and would become part of this one; use a new folder"
                )
        for record in tqdm(records, unit="scene", disable=None):
            write_scene(record)
    return len(records)


def _require_objects(records: Sequence[Record]) -> None:
    """Reads every scene, so that a bad one is refused before anything is written."""
    if not all(record.labels for record in records):
        raise JaxhazeError("the camouflage recipe cuts objects out, so every picture needs a mask")
    if empty := [record.name for record in records if not record.read()["mask"].any()]:
        raise JaxhazeError(f"the camouflage recipe cuts objects out, but the mask of {listing(empty)} is empty")
