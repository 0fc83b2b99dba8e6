"""run.json: what a run was started with."""

import json
from collections.abc import Mapping
from typing import Any

from flax import traverse_util

from jaxhaze.errors import JaxhazeError

FORMAT_VERSION = 4

# These keys may change between restarts, because the result does not depend on them.
_FREE_KEYS = {"log_every", "save_every", "remat", "data.threads", "data.workers"}

# Every setting of version 1 still exists. These make other examples than they did before the given version.
_CHANGED_IN = {"reach": 2, "sharpen_depth": 2, "unevenness": 2, "vignette": 2, "collage": 4, "fitted labels": 4}


def read_record(path: Any) -> dict[str, Any]:
    try:
        record = json.loads(path.read_text())
        version, _ = record["version"], (dict(record["config"]), dict(record["inputs"]))
    except (ValueError, KeyError, TypeError):
        raise JaxhazeError(f"{path} is damaged") from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise JaxhazeError(f"{path.parent} has format version {version}, which needs a newer jaxhaze")
    return record


def decisive(config: Mapping[str, Any]) -> dict[str, Any]:
    """The dotted keys that a run's result depends on."""
    return {key: x for key, x in traverse_util.flatten_dict(dict(config), sep=".").items() if key not in _FREE_KEYS}


def changed_sources(saved: Mapping[str, Any], record: Mapping[str, Any]) -> list[str]:
    """Names the parts of the user's own code that both records have a hash of, and a different one."""
    before = saved["inputs"].get("sources", {})
    now = record["inputs"].get("sources", {})
    return sorted(name for name in before.keys() & now.keys() if before[name] != now[name])


def changed_settings(record: Mapping[str, Any], fits_labels: bool = False) -> list[str]:
    """Those that the run uses, and that work otherwise than in the version which started it."""
    used = {key[-1] for key, value in traverse_util.flatten_dict(record["config"]).items() if value not in (0, [0, 0])}
    used |= {"fitted labels"} if fits_labels else set()
    return [name for name, version in _CHANGED_IN.items() if name in used and record["version"] < version]
