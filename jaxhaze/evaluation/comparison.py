"""Scoring methods on sets, each picture once."""

import contextlib
import functools
import itertools
import logging
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from jaxhaze import tasks
from jaxhaze.data.records import Record
from jaxhaze.data.sources import open_all, open_data
from jaxhaze.data.sources.pair_check import check_pairs
from jaxhaze.errors import JaxhazeError
from jaxhaze.evaluation import methods as kinds
from jaxhaze.evaluation.cache import ScoreCache
from jaxhaze.evaluation.methods import Method
from jaxhaze.evaluation.report import Report
from jaxhaze.evaluation.results import Comparison, Evaluation
from jaxhaze.inference.loaded import Loaded
from jaxhaze.media.files import PathName, check_outputs, files_in
from jaxhaze.media.table import write_table
from jaxhaze.tasks.task import Row, Task
from jaxhaze.weights.sources import parts_of_run

logger = logging.getLogger(__name__)

# Where there is no terminal for a progress bar, a line is logged this often.
_PROGRESS_SECONDS = 30


def evaluate(
    data: PathName,
    model: Loaded | None = None,
    *,
    predictions: PathName | None = None,
    protocol: str | None = None,
    csv: PathName | None = None,
    overwrite: bool = False,
) -> Evaluation:
    """Scores a model (by default the bundled one) or a folder of predictions on one set. See `compare`."""
    if model and predictions:
        raise JaxhazeError("give a model or predictions, not both")
    chosen, folders = [model] if model else [], [predictions] if predictions else []
    return compare([data], chosen, predictions=folders, protocol=protocol, csv=csv, overwrite=overwrite).results[0]


def compare(
    data: Sequence[PathName],
    weights: Sequence[PathName | Loaded] | Mapping[str, PathName | Loaded] = (),
    *,
    predictions: Sequence[PathName] | Mapping[str, PathName] = (),
    with_input: bool = False,
    protocol: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seeds: bool = False,
    cost: bool = False,
    trained_on: Sequence[PathName] = (),
    csv: PathName | None = None,
    report: PathName | None = None,
    cache: PathName | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Scores every method on every set.

    Args:
        data: Sets of pairs, of photos without truth, or of light fields.
        weights: Models, or what `load` takes. A dictionary names them. The default is `ipudn_lite`.
        predictions: Folders of saved results, likewise.
        with_input: Whether the hazy pictures are scored too, as they are.
        protocol: How pictures are framed and scored. The default is `rgb`.
        settings: Changes to every model that is loaded here.
        seeds: Whether runs that differ only in their seed share a row of the table.
        cost: Whether to measure each model's parameters, multiply-adds and latency.
        trained_on: Training sets, to be searched for the test sets' scenes.
        csv: A file for each picture's scores.
        report: An HTML file for the table, charts and pictures.
        cache: A file that keeps scores, so that a later call computes only what is new.
    """
    if any(isinstance(x, str | os.PathLike) for x in (data, weights, predictions, trained_on)):
        raise JaxhazeError("compare takes lists of sets and of methods, even where there is only one")
    models, folders = _named(weights), _named(predictions)
    if settings and folders and not models:
        raise JaxhazeError("--set changes a model, and --predictions scores saved pictures without one")
    task, sets = _open_sets(data)
    protocol = _checked(protocol, task)
    models = models or ({} if folders else {task.model.default: task.model.default})
    methods = [kinds.of_input(task)] * (with_input and task.has_input_baseline)
    methods += [kinds.of_model(name, source, task, protocol, settings or {}) for name, source in models.items()]
    methods += [kinds.of_folder(name, Path(folder), sets, task, protocol) for name, folder in folders.items()]
    if len({method.name for method in methods}) < len(methods):
        raise JaxhazeError("two methods have one name; name them as in --weights NAME=W")
    _check_outputs([csv, report], [*data, *folders.values(), *trained_on], methods, overwrite)
    for records in sets.values():
        check_pairs(records)
    groups = kinds.by_seed(methods) if seeds else {method.name: [method.name] for method in methods}
    training = list(itertools.chain(*open_all(list(trained_on)))) if trained_on else []

    with contextlib.ExitStack() as stack:
        scores = stack.enter_context(contextlib.closing(ScoreCache(cache)))
        pictures = sum(map(len, sets.values())) * (2 + len(methods))
        page = stack.enter_context(contextlib.closing(Report(pictures))) if report else None
        results = [x for name in sets for x in _score_set(name, sets[name], methods, task, protocol, scores, page)]
        comparison = Comparison(results, groups, _costs(methods) if cost else {}, _shared(sets, training))
        if page and report:
            page.write(Path(report), comparison, [*data, *folders.values()], overwrite)
    if csv:
        names = [{"set": result.set, "model": result.model} if results[1:] else {} for result in results]
        rows = [more | row for more, result in zip(names, results, strict=True) for row in result.images]
        write_table(Path(csv), rows, [*data, *folders.values()], overwrite)
    return comparison


def _score_set(
    name: str,
    records: Sequence[Record],
    methods: Sequence[Method],
    task: Task,
    protocol: str,
    cache: ScoreCache,
    report: Report | None,
) -> list[Evaluation]:
    rows: dict[str, list[Row]] = {method.name: [] for method in methods}
    bar, logged = tqdm(records, name, unit="image", leave=False, disable=None), time.monotonic()
    for done, record in enumerate(bar, 1):
        try:
            found = _score_record(name, record, methods, task, protocol, cache, report)
        except JaxhazeError as error:
            raise JaxhazeError(str(error) if record.name in str(error) else f"{record.name}: {error}") from None
        for method, row in zip(methods, found, strict=True):
            rows[method.name].append(row)
        if bar.disable and time.monotonic() > logged + _PROGRESS_SECONDS:
            logger.info("%s: %d of %d pictures.", name, done, len(records))
            logged = time.monotonic()

    def evaluation(model: str, found: list[Row]) -> Evaluation:
        images = [{"name": r.name, **task.of_image(row, protocol)} for r, row in zip(records, found, strict=True)]
        return Evaluation(
            name, model, len(found), task.summarise(found), images, protocol, task.method(records, protocol)
        )

    return list(itertools.starmap(evaluation, rows.items()))


def _score_record(
    name: str,
    record: Record,
    methods: Sequence[Method],
    task: Task,
    protocol: str,
    cache: ScoreCache,
    report: Report | None,
) -> list[Row]:
    read = record.read()
    arrays, rows, shown = task.under_protocol(read, protocol), [], []
    picture = cache.key(protocol, (arrays[key] for key in sorted(arrays)))
    for method in methods:
        # Computed when it is first needed, which for a model with kept scores may be never.
        result = functools.cache(functools.partial(method.predict, name, record, read, arrays))
        if method.digest:
            key = cache.key(f"{picture} {method.digest}", [])
        elif method.model:  # a user's own
            key = None
        else:
            key = cache.key(f"{picture} saved", [result()])
        row = cache.get(key) if key else None
        if row is None:
            row = task.score(result(), arrays, protocol, method.model)
            if key:
                cache.put(key, row)
        if report:
            shown.append(report.stored(result()))
        rows.append(row)
    if report:
        report.add(name, record.name, *task.pictures(arrays), shown)
    return rows


def _named(sources: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(sources, Mapping):
        return dict(sources)
    names = [x.config["name"] if isinstance(x, Loaded) else os.fspath(x) for x in sources]
    return {
        name + f" ({i + 1})" * (names.count(name) > 1): x
        for i, (name, x) in enumerate(zip(names, sources, strict=True))
    }


def _open_sets(data: Sequence[PathName]) -> tuple[Task, dict[str, list[Record]]]:
    """Each is named by its last folder, or by its whole path if that tells them apart."""
    paths = list(dict.fromkeys(map(str, data)))
    names = [os.path.basename(os.path.abspath(path)) for path in paths]
    opened = {
        name if names.count(name) == 1 else path: open_data(path, unpaired=True)
        for name, path in zip(names, paths, strict=True)
    }
    if len(found := {records[0].task for records in opened.values()}) != 1:
        raise JaxhazeError("give at least one set, and either light fields or hazy pictures")
    task = tasks.named(*found)
    return task, {
        name: task.scorable(records, path) for (name, records), path in zip(opened.items(), paths, strict=True)
    }


def _checked(protocol: str | None, task: Task) -> str:
    if protocol in task.protocols:
        return str(protocol)
    if protocol not in (None, "rgb"):
        raise JaxhazeError(
            f"the protocol {protocol} is not one for these sets; choose from {', '.join(task.protocols)}"
        )
    return next(iter(task.protocols))


def _check_outputs(
    outputs: Sequence[PathName | None], folders: Sequence[PathName], methods: Sequence[Method], overwrite: bool
) -> None:
    weights = [method.model.source for method in methods if method.model]
    # An earlier table or report beside the pictures is no input.
    pictures = (file for file in files_in(folders) if Path(file).suffix.lower() not in (".csv", ".html"))
    check_outputs(filter(None, outputs), itertools.chain(pictures, weights, *map(parts_of_run, weights)), overwrite)


def _costs(methods: Sequence[Method]) -> dict[str, Row]:
    from jaxhaze.evaluation.cost import cost_of

    return {method.name: cost_of(method.model) for method in methods if method.model}


def _shared(sets: Mapping[str, Sequence[Record]], training: Sequence[Record]) -> dict[str, dict[str, str]]:
    if not training:
        return {}
    from jaxhaze.evaluation.overlap import shared_scenes

    return shared_scenes(sets, training)
