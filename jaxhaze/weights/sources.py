"""Where weights come from: a bundled name, a file, a work directory or huggingface.co."""

import functools
import logging
from pathlib import Path

from jaxhaze import models
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.files import PathName, is_remote
from jaxhaze.weights import hub
from jaxhaze.weights.file import Weights, read_weights

logger = logging.getLogger(__name__)

DEFAULT, DEFAULT_SALIENCY = "ipudn_lite", "dllf_lite"
BUNDLED = (DEFAULT, "ipudn", "dcpdn", "dark_channel", DEFAULT_SALIENCY)
BUNDLED_FOLDER = Path(__file__).parent / "bundled"

#: In a work directory: the result of a finished run, and the weights at its latest save.
FINAL, LATEST = "weights.safetensors", "latest.safetensors"

#: And the rest of what a run cannot do without.
RECORD, LOG, CHECKPOINTS = "run.json", "log.jsonl", "checkpoints"


def find_weights(source: PathName) -> Weights:
    if source in BUNDLED and Path(source, RECORD).exists():
        logger.warning("%s means the bundled model. For the work directory of that name, write ./%s", source, source)
    if path := weights_file(source):
        return read_weights(path, trusted=source in BUNDLED)
    return Weights(models.complete({"name": source}), {})


def weights_file(source: PathName) -> Path | None:
    """None for a model with no weights. A bundled name wins over a file of that name, which `./NAME` reaches."""
    if source == "dark_channel":
        return None
    if source in BUNDLED:
        return BUNDLED_FOLDER / f"{source}.safetensors"
    if str(source).startswith(hub.PREFIX):
        return _downloaded(str(source))
    if is_remote(source):
        raise JaxhazeError(f"{source} is not on this machine; copy its {FINAL} here first")
    path = Path(source)
    if not path.exists():
        raise JaxhazeError(
            f"{source} is not a weights file, a work directory or one of {', '.join(BUNDLED)}; "
            "a name on huggingface.co is hf://owner/name"
        )
    if not path.is_dir():
        return path
    for name in (FINAL, LATEST):
        if (path / name).exists():
            return path / name
    raise JaxhazeError(f"{path} is a folder with no {FINAL} or {LATEST}")


def parts_of_run(weights: Path | None) -> list[Path]:
    """What else belongs to the work directory that a weights file lies in, if it does."""
    if not (weights and weights.with_name(RECORD).exists()):
        return []
    return [weights.with_name(name) for name in (FINAL, LATEST, RECORD, LOG, CHECKPOINTS, "stages")]


@functools.cache
def _downloaded(name: str) -> Path:
    """Once, so that one command never sees two versions."""
    return hub.download(name, FINAL, "that file")
