"""What is scored: a model, a folder of its saved results, or the input as it is."""

import collections
import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxhaze import loading, models
from jaxhaze.arrays import Pixels
from jaxhaze.data.records import Arrays, Record
from jaxhaze.errors import JaxhazeError
from jaxhaze.evaluation.predictions import find_predictions
from jaxhaze.inference.loaded import Loaded
from jaxhaze.media.files import PathName
from jaxhaze.media.pixels import to_stored
from jaxhaze.models.digest import inference_digest
from jaxhaze.tasks.task import Task
from jaxhaze.weights.file import Weights, flatten
from jaxhaze.weights.run_record import decisive, read_record
from jaxhaze.weights.sources import FINAL, RECORD


@dataclasses.dataclass(frozen=True)
class Method:
    name: str
    #: From a set's name, a record, and its arrays as they are read and under the protocol.
    predict: Callable[[str, Record, Arrays, Arrays], Pixels]
    model: Loaded | None = None
    #: A digest of all that decides the model's results.
    digest: str = ""


def of_model(name: str, source: PathName | Loaded, task: Task, protocol: str, settings: Mapping[str, Any]) -> Method:
    model = task.model.or_bundled(source if isinstance(source, Loaded) else loading.load(source, **settings))
    demanded = task.model_settings(protocol)
    if demanded.keys() <= model.config.keys() and (config := {**model.config, **demanded, **settings}) != model.config:
        path, model = model.source, loading.from_weights(Weights(config, model.variables))
        model.source = path
    return Method(name, lambda _, __, ___, arrays: task.predict(model, arrays), model, _digest(model))


def of_folder(name: str, folder: Path, sets: Mapping[str, Sequence[Record]], task: Task, protocol: str) -> Method:
    """With several sets, each one's predictions may be in a subfolder of its name."""
    paths: dict[tuple[str, str], Path] = {}
    for set_name, records in sets.items():
        own = folder / Path(set_name).name
        found = find_predictions(own if len(sets) > 1 and own.is_dir() else folder, [record.name for record in records])
        paths |= {(set_name, picture): path for picture, path in found.items()}
    for path, uses in collections.Counter(paths.values()).items():
        if uses > 1 and len(sets) > 1:
            raise JaxhazeError(
                f"{path} could be for more than one set; put each set's in a subfolder of that set's name"
            )
    return Method(name, lambda place, record, read, _: task.read_prediction(paths[place, record.name], read, protocol))


def of_input(task: Task) -> Method:
    return Method("input", lambda _, __, ___, arrays: to_stored(task.pictures(arrays)[0], np.uint8))


def by_seed(methods: Sequence[Method]) -> dict[str, list[str]]:
    """Joins the finished runs whose records differ only in the seed, under the first one's name without its number."""
    alike: dict[str, dict[int, str]] = {}
    for method in methods:
        rest, seed = _run_and_seed(method)
        if (twin := alike.setdefault(rest, {}).setdefault(seed, method.name)) != method.name:
            raise JaxhazeError(f"{twin} and {method.name} have the same config and the same seed; give one of them")
    groups: dict[str, list[str]] = {}
    for names in (list(runs.values()) for runs in alike.values()):
        common = names[0].rstrip("/").rstrip("0123456789").removesuffix("seed").rstrip("_-/=")
        label = names[0] if len(names) == 1 else f"{common or names[0]} ({len(names)} seeds)"
        groups[f"{names[0]} ({len(names)} seeds)" if label in groups else label] = names
    return groups


def _run_and_seed(method: Method) -> tuple[str, int]:
    source = method.model.source if method.model else None
    if not (method.model and source and source.name == FINAL and source.with_name(RECORD).exists()):
        return method.name, 0
    record = read_record(source.with_name(RECORD))
    config = decisive(record["config"])
    seed = config.pop("seed")
    return json.dumps([config, record["inputs"], record.get("sizes"), method.model.config], sort_keys=True), seed


def _digest(model: Loaded) -> str:
    # A user's code can change under the same weights.
    code = "" if models.is_built_in(model.network) else inference_digest(model.network, model.variables)
    digest = hashlib.sha256(f"{sorted(model.config.items())} {code}".encode())
    for _, x in sorted(flatten(model.variables).items()):
        digest.update(np.asarray(x).tobytes())
    return digest.hexdigest()
