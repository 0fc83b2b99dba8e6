"""Writing a hazy data set to disk."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm.auto import tqdm

from jaxhaze.data.haze import Atmosphere, add_weather
from jaxhaze.data.records import Record
from jaxhaze.data.sources import open_data
from jaxhaze.data.stack_synthesis import write_stacks
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.files import PathName, refuse_existing
from jaxhaze.media.image_writer import write_photo
from jaxhaze.media.photo import Photo
from jaxhaze.media.pixels import convert, to_unit
from jaxhaze.media.table import write_table
from jaxhaze.settings import parse

# These would change the clear picture, or break I = J·t + A·(1 − t) between the files.
_TRAINING_ONLY = (
    "exposure",
    "ambience",
    "cast",
    "gamma",
    "unevenness",
    "falloff",
    "levels",
    "saturation",
    "reach",
    "stays",
    "gloom",
    "dispersion",
    "vignette",
    "black",
    "weight",
    "scenes",
    "leave_out",
    "recolour",
    "window",
    "palest_of",
)


def synthesize(
    scenes: PathName,
    output: PathName,
    *,
    copies: int = 1,
    seed: int = 0,
    haze: Mapping[str, Any] | None = None,
    disparity: bool = False,
    overwrite: bool = False,
) -> int:
    """Writes hazy/, clear/, trans/ and light.csv, and returns the number of hazy pictures.

    `haze` sets fields of `Atmosphere`. A picture depends only on them, the seed and its scene's name.
    Light fields get focal stacks instead, for which `haze` may set `slices` and `blur`.
    """
    if copies < 1 or seed < 0:
        raise JaxhazeError("copies must be at least 1, and the seed at least 0")
    if unusable := [key for key in haze or {} if key in _TRAINING_ONLY]:
        raise JaxhazeError(f"{', '.join(unusable)} can be used only in training")
    out = Path(output)
    if out.resolve().is_relative_to(Path(scenes).resolve()) or Path(scenes).resolve().is_relative_to(out.resolve()):
        raise JaxhazeError(f"{out} and {scenes} must not lie one inside the other")
    records = [record for record in open_data(scenes, disparity) if not record.paired]
    if not records:
        raise JaxhazeError(f"{scenes} has no clear pictures with depth")
    if records[0].light_field:
        if copies > 1:
            raise JaxhazeError("a scene has one focal stack, so --copies is for haze only")
        return write_stacks(records, haze or {}, out, overwrite)
    atmosphere = parse(Atmosphere, haze or {})
    names = {record: [f"{record.name}_haze{copy}" for copy in range(1, copies + 1)] for record in records}
    refuse_existing(out / "light.csv", overwrite)
    for record in records:
        refuse_existing(out / "clear" / f"{record.name}.png", overwrite)
        for name in names[record]:
            for folder in ("hazy", "trans"):
                refuse_existing(out / folder / f"{name}.png", overwrite)

    rows = []
    for record in tqdm(records, unit="scene", disable=None):
        rows += _write_scene(record, names[record], atmosphere, seed, out)
    write_table(out / "light.csv", rows)
    return len(rows)


def _write_scene(
    record: Record, names: list[str], atmosphere: Atmosphere, seed: int, out: Path
) -> list[dict[str, Any]]:
    arrays = record.read()
    clear = convert(arrays["clear"], np.uint8)
    disparity = bool(atmosphere.offset) and "disparity" in arrays
    values = Image.fromarray(to_unit(arrays["disparity" if disparity else "depth"][..., 0]))
    depth = np.asarray(values.resize(clear.shape[1::-1], Image.Resampling.BILINEAR))[..., None]
    write_photo(out / "clear" / f"{record.name}.png", Photo(clear))
    rows = []
    for name in names:
        rng = np.random.default_rng([seed, zlib.crc32(name.encode(errors="surrogateescape"))])
        example = add_weather(to_unit(clear), depth, float(arrays["metres"]), atmosphere, rng, disparity)
        write_photo(out / "hazy" / f"{name}.png", Photo(convert(example["hazy"], np.uint8)))
        write_photo(out / "trans" / f"{name}.png", Photo(convert(example["transmission"], np.uint16)))
        rows.append({"name": name, **dict(zip(("red", "green", "blue"), example["light"][0, 0].tolist(), strict=True))})
    return rows
