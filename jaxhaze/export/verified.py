"""Writing an export, and trying it before it is given its name."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxhaze.errors import JaxhazeError
from jaxhaze.export import stablehlo
from jaxhaze.inference.model import Model, load
from jaxhaze.media.files import PathName, atomically, refuse_existing

FORMATS = ("safetensors", "stablehlo")

TOLERANCE = 1e-3


def export_model(
    model: Model,
    output: PathName,
    format: str,
    *,
    size: tuple[int, int] | None = None,
    overwrite: bool = False,
) -> float:
    """Returns the largest difference between the reloaded export and `model.dehaze` on a test picture.

    `size` fixes the height and width. Nothing is left behind if the export fails.
    """
    if format not in FORMATS:
        raise JaxhazeError(f"cannot export {format}; the formats are {', '.join(FORMATS)}")
    if size and min(size) < 1:
        raise JaxhazeError("the height and width must be at least 1")
    refuse_existing(Path(output), overwrite)
    picture = _test_picture(*size or (75, 101))
    reloaded: Callable[..., Any]
    with atomically(Path(output)) as partial, jax.default_matmul_precision("highest"):
        if format == "safetensors":
            model.save(partial)
            reloaded = load(partial).dehaze
        else:
            stablehlo.write(model, partial, size)
            reloaded = stablehlo.reload(partial)
        difference = float(np.abs(reloaded(picture) - model.dehaze(picture)).max())
        if not difference <= TOLERANCE:
            raise JaxhazeError(f"the export differs from the model by {difference:.2g}, so it was not kept")
    return difference


def _test_picture(height: int, width: int) -> np.ndarray:
    """Coloured squares under haze that thickens upward."""
    squares = np.random.default_rng(0).random((height // 6 + 1, width // 6 + 1, 3)).repeat(6, 0).repeat(6, 1)
    transmission = np.linspace(0.3, 0.8, height)[:, None, None]
    return (squares[None, :height, :width] * transmission + 0.85 * (1 - transmission)).astype(np.float32)
