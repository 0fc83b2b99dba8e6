"""Everything that a run needs, gathered and checked before it writes anything."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxhaze import metrics, models, tasks
from jaxhaze.arrays import Tree
from jaxhaze.data import fingerprint
from jaxhaze.data.cache import in_this_process
from jaxhaze.data.pipeline import with_stand_ins
from jaxhaze.data.records import Record, known_labels, of_kind
from jaxhaze.data.sources import open_all, open_data
from jaxhaze.data.sources.pair_check import check_pairs
from jaxhaze.data.split import split
from jaxhaze.errors import JaxhazeError, describe_users
from jaxhaze.media.files import PathName
from jaxhaze.tasks.task import Task
from jaxhaze.training import presets, recipe, validation
from jaxhaze.training.config import Config
from jaxhaze.training.initial import Start
from jaxhaze.training.source_hashes import source_hashes
from jaxhaze.training.state import AXIS
from jaxhaze.training.step import NoVgg, Trainer
from jaxhaze.weights import imagenet
from jaxhaze.weights.file import shapes_of


class Span(NamedTuple):
    """A stage's place in a run."""

    name: str
    trainer: Trainer
    #: The steps that the run has taken before it, and after it.
    start: int
    end: int
    validations: frozenset[int]
    #: The parts that still have their random starting values.
    untrained_before: frozenset[str]
    untrained_after: frozenset[str]


class Data(NamedTuple):
    training: Sequence[Record]
    held_out: Sequence[Record]
    #: A set to validate on as whole pictures, or none.
    whole: Sequence[Record]
    #: The first training record of each data set.
    samples: Sequence[Record]


@dataclasses.dataclass(frozen=True)
class Job:
    #: As it was asked for. The stages of `spans` are fitted to the devices.
    config: Config
    task: Task
    data: Data
    spans: Sequence[Span]
    shapes: Tree
    vgg: Tree
    start: Start
    #: Hashes of the user's source code, if the model, a loss or a metric is their own.
    sources: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def prepare(
        cls,
        config: Config,
        data: Any,
        validate: Any = None,
        init: PathName | None = None,
        steps: int | None = None,
        saved: Mapping[str, Any] | None = None,
        as_recorded: bool = False,
    ) -> "Job":
        """`saved` is the record of the run that this one continues. `as_recorded`, it needs no starting weights."""
        network, shapes = models.as_network(models.build(config.model)), shapes_of(config.model)
        if not shapes.get("params"):
            raise JaxhazeError(f"{config.model['name']} has nothing to learn")
        task = tasks.named(network.task)
        start = Start(config, None, set(), {}) if as_recorded else Start.choose(config, init or config.init, shapes)
        sets = [_trainable(records, task, config) for records in open_all(data)]
        config = presets.scaled(recipe.within_labels(config, task, known_labels([*itertools.chain(*sets)])), steps)
        stages = recipe.for_devices(config, keep_steps=steps is not None, saved=saved)

        parts = tuple(sorted(shapes["params"]))
        trainers = {name: Trainer(network, task, config, stage, parts) for name, stage in stages.items()}
        spans = _spans(trainers, frozenset(saved.get("untrained", ())) if saved else start.untrained)
        start.require_training(spans[-1].untrained_after)
        job = cls(config, task, _divided(sets, validate, config, task), spans, shapes, None, start)
        if config.needs_perceptual:
            job = job._with_vgg()
        if not saved:  # a run goes on with the data that it began with
            for records in (*sets, job.data.whole):
                check_pairs(records)
        own_code = recipe.own_code(config)
        if not own_code:
            return job
        try:
            job._dry_run()
        except NoVgg:  # only running a user's term shows whether it needs one
            if not config.perceptual:
                raise
            job = job._with_vgg()
            job._dry_run()
        return dataclasses.replace(job, sources=source_hashes(own_code))

    def validator(self, trainer: Trainer, variables: Tree) -> validation.Validator:
        if self.data.whole and not self.task.criteria()[trainer.stage.metric].label:
            return validation.on_whole_pictures(trainer, self.data.whole, variables)
        return validation.on_crops(trainer, self._held_out)

    def inputs(self) -> dict[str, object]:
        """A fingerprint of each thing besides the config that the result depends on. A set may move, but not change."""
        records = sorted((*self.data.training, *self.data.held_out), key=lambda record: record.name)
        return {
            **({"sources": self.sources} if self.sources else {}),
            "count": len(records),
            "data": fingerprint.of_names(records, self.data.samples),
            "contents": fingerprint.of_contents(records),
            "validate": fingerprint.of_contents(self.data.whole) if self.data.whole else None,
            "init": self.start.fingerprint(),
        }

    @functools.cached_property
    def _held_out(self) -> list[Record]:
        return with_stand_ins(in_this_process(self.data.held_out))

    def _with_vgg(self) -> "Job":
        """Loads the VGG behind the perceptual terms, and gives it to every stage."""
        assert self.config.perceptual
        vgg, variables = imagenet.load_vgg(self.config.perceptual.weights, self.config.perceptual.layers)
        spans = [span._replace(trainer=dataclasses.replace(span.trainer, vgg=vgg)) for span in self.spans]
        return dataclasses.replace(self, spans=spans, vgg=variables)

    def _dry_run(self) -> None:
        """Traces inference and every stage, so that a mistake in a user's code shows now and not hours later."""
        network = self.spans[0].trainer.network
        jax.eval_shape(network.apply, self.shapes, *network.blank_inputs())
        records = with_stand_ins(self.data.training)
        for span in self.spans:
            trainer, stage = span.trainer, span.trainer.stage
            example = self.task.examples(records, self.config.data_for(stage), stage.size, 0)[0]
            batch = jax.tree.map(lambda x: np.stack([x, x])[None], example)
            step = jax.vmap(trainer.step, (None, None, 0, 0), axis_name=AXIS)
            try:
                state = jax.eval_shape(trainer.start, self.shapes)
                jax.eval_shape(step, state, self.vgg, batch, np.zeros(1, np.int32))
            except JaxhazeError:
                raise
            except Exception as error:
                raise JaxhazeError(f"stage {span.name} fails with {describe_users(error)}") from error
            if metric := metrics.REGISTERED.get(stage.metric):
                pictures = np.zeros((1, stage.size, stage.size, 3), np.float32)
                jax.eval_shape(metric.of, pictures, pictures)


def _trainable(records: list[Record], task: Task, config: Config) -> list[Record]:
    if not (trainable := task.trainable(records)):
        raise JaxhazeError(f"{config.model['name']} trains on {task.trains_on}")
    return trainable


def _divided(sets: Sequence[list[Record]], validate: Any, config: Config, task: Task) -> Data:
    """With a validation set, scenes are held out only if some stage is judged on its haze."""
    whole = [] if validate is None else of_kind(task.trainable(open_data(validate)), "pair", "stack", "rgbd")
    if validate is not None and not whole:
        raise JaxhazeError("--validate needs pictures with their truths, for the model's task")
    if whole and not any(task.criteria()[config.stages[name].metric].label for name in config.recipe):
        splits = [(records, list[Record]()) for records in sets]
    else:
        splits = [split(records, config.data.held_out) for records in sets]
    training, held_out = (list(itertools.chain(*side)) for side in zip(*splits, strict=True))
    return Data(training, held_out, whole, [with_stand_ins(records)[0] for records, _ in splits])


def _spans(trainers: Mapping[str, Trainer], untrained: frozenset[str]) -> list[Span]:
    spans, start = [], 0
    for name, trainer in trainers.items():
        steps, count = trainer.stage.steps, trainer.stage.validations
        validations = frozenset(start + steps * (i + 1) // count for i in range(count))
        spans.append(
            Span(name, trainer, start, start + steps, validations, untrained, untrained - trainer.rates.keys())
        )
        start, untrained = spans[-1].end, spans[-1].untrained_after
    return spans
