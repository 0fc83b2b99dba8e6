"""What is scored: a model, a folder of its saved results, or the input as it is."""

import dataclasses
import hashlib
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxhaze import loading, models
from jaxhaze.arrays import Pixels
from jaxhaze.data.records import Arrays, Record
from jaxhaze.errors import JaxhazeError, listing
from jaxhaze.evaluation.predictions import find_predictions
from jaxhaze.inference.loaded import Loaded
from jaxhaze.media.files import PathName
from jaxhaze.media.pixels import to_stored
from jaxhaze.tasks.task import Task
from jaxhaze.weights.file import Weights, flatten
from jaxhaze.weights.run_record import changed_sources, decisive, read_record
from jaxhaze.weights.sources import FINAL, RECORD

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Method:
    name: str
    #: From a set's name, a record, and its arrays as they are read and under the protocol.
    predict: Callable[[str, Record, Arrays, Arrays], Pixels]
    model: Loaded | None = None
    #: A digest of a built-in model's settings and weights. No digest could hold all that a user's code depends on.
    digest: str | None = None


def of_model(name: str, source: PathName | Loaded, task: Task, protocol: str, settings: Mapping[str, Any]) -> Method:
    model = task.model.or_bundled(source if isinstance(source, Loaded) else loading.load(source, **settings))
    demanded = task.model_settings(protocol)
    if demanded.keys() <= model.config.keys() and (config := {**model.config, **demanded, **settings}) != model.config:
        path, model = model.source, loading.from_weights(Weights(config, model.variables))
        model.source = path
    digest = _digest(model) if models.is_built_in(model.network) else None
    return Method(name, lambda _, __, ___, arrays: task.predict(model, arrays), model, digest)


def of_folder(name: str, folder: Path, sets: Mapping[str, Sequence[Record]], task: Task, protocol: str) -> Method:
    paths = find_predictions(folder, sets)
    return Method(name, lambda place, record, read, _: task.read_prediction(paths[place, record], read, protocol))


def of_input(task: Task) -> Method:
    return Method("input", lambda _, __, ___, arrays: to_stored(task.pictures(arrays)[0], np.uint8))


def by_seed(methods: Sequence[Method]) -> dict[str, list[str]]:
    """Joins the finished runs whose records differ only in the seed, under the first one's name without its number."""
    records = {method.name: _run_record(method) for method in methods}
    alike: dict[str, dict[int, str]] = {}
    for method in methods:
        rest, seed = _run_and_seed(method, records[method.name])
        if (twin := alike.setdefault(rest, {}).setdefault(seed, method.name)) != method.name:
            raise JaxhazeError(f"{twin} and {method.name} have the same config and the same seed; give one of them")
    groups: dict[str, list[str]] = {}
    for names in (list(runs.values()) for runs in alike.values()):
        for name in names[1:]:
            if edited := changed_sources(records[names[0]], records[name]):
                message = "%s and %s share a row, though your own code was edited between them (%s)."
                logger.warning(message, names[0], name, listing(edited, 4))
        common = names[0].rstrip("/").rstrip("0123456789").removesuffix("seed").rstrip("_-/=")
        label = names[0] if len(names) == 1 else f"{common or names[0]} ({len(names)} seeds)"
        groups[f"{names[0]} ({len(names)} seeds)" if label in groups else label] = names
    return groups


def _run_record(method: Method) -> dict[str, Any]:
    """Reads the record of the finished run that a model came from. It is empty for any other method."""
    source = method.model.source if method.model else None
    if source and source.name == FINAL and source.with_name(RECORD).exists():
        return read_record(source.with_name(RECORD))
    return {}


def _run_and_seed(method: Method, record: Mapping[str, Any]) -> tuple[str, int]:
    if not (method.model and record):
        return method.name, 0
    config = decisive(record["config"])
    seed = config.pop("seed")
    # The user's source file may be where the seed is set. Releases up to 0.9 have a digest of a trace, as "code ...".
    inputs = {key: x for key, x in record["inputs"].items() if not key.startswith(("sources", "code"))}
    return json.dumps([config, inputs, record.get("sizes"), method.model.config], sort_keys=True), seed


def _digest(model: Loaded) -> str:
    digest = hashlib.sha256(str(sorted(model.config.items())).encode())
    for _, x in sorted(flatten(model.variables).items()):
        digest.update(np.asarray(x).tobytes())
    return digest.hexdigest()
