"""run.json: what a run was started with."""

import json
from typing import Any

from etils import epath

from jaxhaze.errors import JaxhazeError

FORMAT_VERSION = 1

RECORD = "run.json"


def read_record(path: epath.Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_text())
        version = record["version"]
    except (ValueError, KeyError, TypeError):
        raise JaxhazeError(f"{path} is damaged") from None
    if version != FORMAT_VERSION:
        raise JaxhazeError(f"{path.parent} has format version {version}, which needs a newer jaxhaze")
    return record
