"""Where weights come from: a bundled name, a file or a work directory."""

from pathlib import Path

from jaxhaze import models
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.files import PathName, is_remote
from jaxhaze.weights.file import Weights, read_weights

DEFAULT, DEFAULT_SALIENCY = "ipudn_lite", "dllf_lite"
BUNDLED = (DEFAULT, "dark_channel", DEFAULT_SALIENCY)

#: In a work directory: the result of a finished run, and the weights at its latest save.
FINAL, LATEST = "weights.safetensors", "latest.safetensors"


def find_weights(source: PathName) -> Weights:
    """A bundled name wins over a file or folder of that name, which `./NAME` reaches."""
    if source == "dark_channel":
        return Weights(models.complete({"name": source}), {})
    if source in BUNDLED:
        return read_weights(Path(__file__).parent / "bundled" / f"{source}.safetensors", trusted=True)
    if is_remote(source):
        raise JaxhazeError(f"{source} is not on this machine; copy its {FINAL} here first")
    path = Path(source)
    if not path.exists():
        raise JaxhazeError(f"{source} is not a weights file, a work directory or one of {', '.join(BUNDLED)}")
    if not path.is_dir():
        return read_weights(path)
    for name in (FINAL, LATEST):
        if (path / name).exists():
            return read_weights(path / name)
    raise JaxhazeError(f"{path} is a folder with no {FINAL} or {LATEST}")
