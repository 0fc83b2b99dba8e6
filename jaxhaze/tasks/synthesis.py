"""Writing a synthetic data set to disk."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxhaze import tasks
from jaxhaze.data.records import of_kind
from jaxhaze.data.sources import open_data
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.files import PathName
from jaxhaze.tasks.task import Synthesis


def synthesize(
    scenes: PathName,
    output: PathName,
    *,
    recipe: str | None = None,
    copies: int = 1,
    seed: int = 0,
    haze: Mapping[str, Any] | None = None,
    disparity: bool = False,
    overwrite: bool = False,
) -> int:
    """Makes hazy pictures from clear ones with depth, or focal stacks from light fields with depth.

    A result depends only on the settings, the seed and its scene's name.

    Args:
        scenes: A data set.
        output: The folder to write.
        recipe: A named set of settings, such as `ipudn_low`, or `lens` or `camouflage` for light fields.
        copies: The number of results for each scene.
        haze: Fields of `Atmosphere`, or for light fields `slices`, `blur`, `unevenness`, `breathing` and `noise`.
            They change the recipe's.
        disparity: Whether the maps in `depth/` hold disparity.

    Returns:
        The number of examples written.
    """
    if copies < 1 or seed < 0:
        raise JaxhazeError("copies must be at least 1, and the seed at least 0")
    out = Path(output)
    if out.resolve().is_relative_to(Path(scenes).resolve()) or Path(scenes).resolve().is_relative_to(out.resolve()):
        raise JaxhazeError(f"{out} and {scenes} must not lie one inside the other")
    records = of_kind(open_data(scenes, disparity), "scene", "rgbd")
    if not records:
        raise JaxhazeError(f"{scenes} has no clear pictures with depth")
    request = Synthesis(Path(scenes), out, recipe, haze or {}, copies, seed, overwrite)
    return tasks.named(records[0].task).synthesize(records, request)
