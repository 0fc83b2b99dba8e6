"""Writing an export, and trying it before it is given its name."""

import importlib
from pathlib import Path
from types import ModuleType

import jax
import numpy as np

from jaxhaze.errors import JaxhazeError
from jaxhaze.export.program import Program, trial
from jaxhaze.inference.loading import load
from jaxhaze.inference.model import Model
from jaxhaze.inference.saliency import SaliencyModel
from jaxhaze.media.atomic import atomically
from jaxhaze.media.files import PathName, refuse_existing, refuse_inputs
from jaxhaze.weights.sources import parts_of_run

#: Each format, and the extra that installs its converter.
FORMATS = {"safetensors": None, "stablehlo": None, "onnx": "onnx", "savedmodel": "tensorflow", "tflite": "tensorflow"}

TOLERANCE = 1e-3

#: The export is tried on a picture of its size, in one piece.
MAX_FIXED_PIXELS = 50_000_000


def export_model(
    model: Model | SaliencyModel,
    output: PathName,
    format: str,
    *,
    size: tuple[int, int] | None = None,
    overwrite: bool = False,
) -> float:
    """Returns the largest difference between the reloaded export and the model on a test picture.

    `size` fixes the height and width. Nothing is left behind if the export fails.
    """
    path = Path(output)
    refuse_inputs([path], [model.source, *parts_of_run(model.source)])
    _check(path, format, size, overwrite)
    writer = None if format == "safetensors" else _writer(format)
    program = Program.of(model, size) if writer else None
    with atomically(path) as partial, jax.default_matmul_precision("highest"):
        inputs, expected = trial(model, *size or (75, 101))
        if writer:
            writer.write(program, partial)
            result = writer.reload(partial)(*inputs)
        else:
            model.save(partial)
            _, result = trial(load(partial), *size or (75, 101))
        difference = float(np.abs(result - expected).max())
        if not difference <= TOLERANCE:
            raise JaxhazeError(f"the export differs from the model by {difference:.2g}, so it was not kept")
    return difference


def _check(path: Path, format: str, size: tuple[int, int] | None, overwrite: bool) -> None:
    if format not in FORMATS:
        raise JaxhazeError(f"cannot export {format}; the formats are {', '.join(FORMATS)}")
    if size and not (min(size) >= 1 and size[0] * size[1] <= MAX_FIXED_PIXELS):
        raise JaxhazeError(f"the size must be at least 1x1, and at most {MAX_FIXED_PIXELS // 10**6} megapixels")
    if format == "tflite" and not size:
        raise JaxhazeError("TFLite holds a model at one size; give it with --size HEIGHTxWIDTH")
    if format != "savedmodel" or not path.exists():
        refuse_existing(path, overwrite)
    elif not path.is_dir() or {child.name for child in path.iterdir()} - _SAVED_MODEL:
        raise JaxhazeError(f"{path} exists and holds more than a SavedModel; give a new folder")
    elif any(path.iterdir()) and not overwrite:
        raise JaxhazeError(f"{path} exists; pass --overwrite to replace it")


_SAVED_MODEL = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}


def _writer(format: str) -> ModuleType:
    try:
        return importlib.import_module(f"jaxhaze.export.{format}")
    except ModuleNotFoundError as error:
        raise JaxhazeError(
            f'this format needs the package {error.name}; install it with: pip install "jaxhaze[{FORMATS[format]}]"'
        ) from None
