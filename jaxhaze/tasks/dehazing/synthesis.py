"""Writing a hazy data set to disk."""

import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm.auto import tqdm

from jaxhaze.data.haze import Atmosphere, add_weather, distances
from jaxhaze.data.records import Record
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.atomic import sole_writer
from jaxhaze.media.files import check_outputs, visible_files
from jaxhaze.media.image_writer import write_photo
from jaxhaze.media.photo import Photo
from jaxhaze.media.pixels import to_stored, to_unit
from jaxhaze.media.table import write_table
from jaxhaze.settings import Range, parse
from jaxhaze.tasks.task import Synthesis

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


_IPUDN_LIGHT = dict(light=(0.3, 1.0), dimmest=0.3)


def _ipudn(indoor: Range, outdoor: Range, **more: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    return _IPUDN_LIGHT | more | dict(density=indoor, metres=5.0), _IPUDN_LIGHT | more | dict(density=outdoor)


#: The papers' test haze, for indoor scenes and for outdoor ones. IPUDN's levels are thirds of its training ranges.
RECIPES = {
    "ipudn_low": _ipudn((0.2, 0.4), (2.0, 3.0)),
    "ipudn_mid": _ipudn((0.4, 0.6), (3.0, 4.0)),
    "ipudn_high": _ipudn((0.6, 0.8), (4.0, 5.0)),
    "ipudn_colour_cast": _ipudn((0.2, 0.8), (2.0, 5.0), tint=(0.6, 1.4)),
    "dcpdn": (dict(density=(0.5, 2.0), light=(0.5, 1.0)),) * 2,
}

_OURS = re.compile(r"(.+)_haze\d+\.png")


def write_hazy(records: Sequence[Record], request: Synthesis) -> int:
    """Writes hazy/, clear/, trans/ and light.csv."""
    if unusable := [key for key in request.settings if key in _TRAINING_ONLY]:
        raise JaxhazeError(f"{', '.join(unusable)} can be used only in training")
    if request.recipe and request.recipe not in RECIPES:
        raise JaxhazeError(f"unknown recipe {request.recipe!r}; those for haze are {', '.join(RECIPES)}")
    indoor, outdoor = (
        parse(Atmosphere, {**x, **request.settings}) for x in RECIPES.get(request.recipe or "", ({}, {}))
    )
    out = request.output
    names = {record: [f"{record.name}_haze{copy + 1}" for copy in range(request.copies)] for record in records}
    wanted = {out / kind / f"{name}.png" for each in names.values() for name in each for kind in ("hazy", "trans")}
    clear = [out / "clear" / f"{record.name}.png" for record in records]

    rows = []
    with sole_writer(out):
        spare = _spare_copies(out, wanted, {record.name for record in records})
        check_outputs([out / "light.csv", *clear, *sorted(wanted), *spare], [request.scenes], request.overwrite)
        for path in spare:
            path.unlink()
        for record in tqdm(records, unit="scene", disable=None):
            rows += _write_scene(record, names[record], indoor if record.indoor else outdoor, request.seed, out)
        write_table(out / "light.csv", rows, like=[request.scenes])
    return len(rows)


def _spare_copies(out: Path, wanted: set[Path], scenes: set[str]) -> list[Path]:
    """Those of an earlier run with more copies. Anything else would join the set without being part of it."""
    spare = []
    for folder in filter(Path.is_dir, (out / "hazy", out / "trans")):
        for path in sorted(set(map(Path, visible_files(folder))) - wanted):
            match = _OURS.fullmatch(path.relative_to(folder).as_posix())
            if not (match and match[1] in scenes and (out / "clear" / f"{match[1]}.png").exists()):
                raise JaxhazeError(
                    f"{path} is not from these scenes, and would become part of the set; use a new folder"
                )
            spare.append(path)
    return spare


def _write_scene(
    record: Record, names: list[str], atmosphere: Atmosphere, seed: int, out: Path
) -> list[dict[str, Any]]:
    arrays = record.read()
    clear, (distance, disparity) = to_stored(arrays["clear"], np.uint8), distances(arrays, atmosphere)
    values = Image.fromarray(to_unit(distance[..., 0]))
    depth = np.asarray(values.resize(clear.shape[1::-1], Image.Resampling.BILINEAR))[..., None]
    write_photo(out / "clear" / f"{record.name}.png", Photo(clear), like=record.files)
    rows = []
    for name in names:
        rng = np.random.default_rng([seed, zlib.crc32(name.encode(errors="surrogateescape"))])
        example = add_weather(to_unit(clear), depth, float(arrays["metres"]), atmosphere, rng, disparity)
        hazy = to_stored(example["hazy"], np.uint8)
        transmission = to_stored(example["transmission"], np.uint16)
        write_photo(out / "hazy" / f"{name}.png", Photo(hazy), like=record.files)
        write_photo(out / "trans" / f"{name}.png", Photo(transmission), like=record.files)
        rows.append({"name": name, **dict(zip(("red", "green", "blue"), example["light"][0, 0].tolist(), strict=True))})
    return rows
