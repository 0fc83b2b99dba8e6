"""Writing an export, and trying it before it is given its name."""

import contextlib
import importlib
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import jax
import numpy as np

from jaxhaze import models
from jaxhaze.errors import JaxhazeError, describe_users
from jaxhaze.export import FORMATS, huggingface
from jaxhaze.export.program import Program, shrunk_trial_size, trial
from jaxhaze.inference.model import Model
from jaxhaze.loading import load
from jaxhaze.media.atomic import atomically
from jaxhaze.media.files import PathName, check_outputs, files_in
from jaxhaze.tasks.saliency.model import SaliencyModel
from jaxhaze.weights.sources import BUNDLED_FOLDER, parts_of_run

TOLERANCE = 1e-3

#: The export is tried on a picture of its size, in one piece.
MAX_FIXED_PIXELS = 50_000_000

# An odd size and, for a model of which nothing is known, an even one, which layers with a stride pad differently.
_TRIAL_SIZES = ((75, 101), (96, 64))

_GIVE_SIZE = "; fix the picture's size with --size HEIGHTxWIDTH"

# The formats that are folders, and what those may hold.
_FOLDERS = {"savedmodel": {"saved_model.pb", "fingerprint.pb", "variables", "assets"}, "huggingface": huggingface.FILES}


def export_model(
    model: Model | SaliencyModel,
    output: PathName,
    format: str,
    *,
    size: tuple[int, int] | None = None,
    overwrite: bool = False,
) -> float:
    """Writes a model in another form, loads that in its own runtime, and keeps it only if it gives the model's result.

    Args:
        format: `safetensors`, `huggingface`, `stablehlo`, `onnx`, `savedmodel` or `tflite`.
        size: Fixes the height and width.

    Returns:
        The largest difference between the export and the model on the test pictures.
    """
    path = Path(output)
    _check_options(format, size)
    check_outputs(_files_replaced(path, format), [model.source, *parts_of_run(model.source)], overwrite)
    is_public = model.source and model.source.parent == BUNDLED_FOLDER
    writer = None if format in ("safetensors", "huggingface") else _writer(format)
    with (
        atomically(path, [] if is_public else [model.source], overwrite) as partial,
        jax.default_matmul_precision("highest"),
    ):
        sizes = list(_TRIAL_SIZES[:1] if not writer or models.is_built_in(model.network) else _TRIAL_SIZES)
        if writer:
            sizes.append(shrunk_trial_size(model))
        trials = [trial(model, *sides) for sides in ([size] if size else sizes)]
        if writer:
            with _explained(format, size):
                writer.write(Program.of(model, size), partial)
                run = writer.reload(partial)
                results = [run(*inputs) for inputs, _ in trials]
        else:
            if format == "safetensors":
                model.save(partial)
            else:
                huggingface.write(model, partial, replacing=path)
            results = [trial(load(partial), *size or _TRIAL_SIZES[0])[1]]
        difference = max(_difference(result, expected) for result, (_, expected) in zip(results, trials, strict=True))
        if difference > TOLERANCE:
            advice = _GIVE_SIZE if writer and not size else ""
            raise JaxhazeError(f"the export differs from the model by {difference:.2g}, so it was not kept{advice}")
    return difference


def _difference(result: np.ndarray, expected: np.ndarray) -> float:
    return (
        float(np.nan_to_num(np.abs(result - expected).max(), nan=np.inf)) if result.shape == expected.shape else np.inf
    )


@contextlib.contextmanager
def _explained(format: str, size: tuple[int, int] | None) -> Iterator[None]:
    """The model has run by now, so what fails is the format or the unknown size. Any library may say so in any way."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        reason = str(error) if isinstance(error, JaxhazeError) else describe_users(error)
        if size:
            raise JaxhazeError(f"cannot export this model as {format}: {reason}") from error
        raise JaxhazeError(f"cannot export this model at a free size{_GIVE_SIZE} ({reason})") from error


def _check_options(format: str, size: tuple[int, int] | None) -> None:
    if format not in FORMATS:
        raise JaxhazeError(f"cannot export {format}; the formats are {', '.join(FORMATS)}")
    if size and not (min(size) >= 1 and size[0] * size[1] <= MAX_FIXED_PIXELS):
        raise JaxhazeError(f"the size must be at least 1x1, and at most {MAX_FIXED_PIXELS // 10**6} megapixels")
    if format == "tflite" and not size:
        raise JaxhazeError("TFLite holds a model at one size; give it with --size HEIGHTxWIDTH")


def _files_replaced(path: Path, format: str) -> list[PathName]:
    """A folder is replaced as a whole, so it must be empty or hold an earlier export and nothing else."""
    if format not in _FOLDERS or not path.exists():
        return [path]
    if path.is_dir():
        names = {child.name for child in path.iterdir()}
        if names <= _FOLDERS[format] and (format != "savedmodel" or not names or "saved_model.pb" in names):
            return list(files_in([path]))
    raise JaxhazeError(f"{path} exists and holds more than such an export; give a new folder")


def _writer(format: str) -> ModuleType:
    try:
        return importlib.import_module(f"jaxhaze.export.{format}")
    except ModuleNotFoundError as error:
        raise JaxhazeError(
            f'this format needs the package {error.name}; install it with: pip install "jaxhaze[{FORMATS[format]}]"'
        ) from None
