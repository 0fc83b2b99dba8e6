"""run.json: what a run was started with."""

import json
from typing import Any

from etils import epath
from flax import traverse_util

from jaxhaze.errors import JaxhazeError

FORMAT_VERSION = 2

RECORD = "run.json"

# Every setting of version 1 still exists. These make other examples than they did.
_CHANGED_SINCE_1 = ("reach", "sharpen_depth", "unevenness", "vignette")


def read_record(path: epath.Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_text())
        version = record["version"]
    except (ValueError, KeyError, TypeError):
        raise JaxhazeError(f"{path} is damaged") from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise JaxhazeError(f"{path.parent} has format version {version}, which needs a newer jaxhaze")
    return record


def changed_settings(record: dict[str, Any]) -> list[str]:
    """Those that the run uses, and that work otherwise than in the version which started it."""
    used = {key[-1] for key, value in traverse_util.flatten_dict(record["config"]).items() if value not in (0, [0, 0])}
    return [name for name in _CHANGED_SINCE_1 if name in used and record["version"] == 1]
