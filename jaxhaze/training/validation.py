"""Scoring a stage: on fixed crops of the held-out scenes, or on the whole pictures of a validation set."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxhaze import cpu, loading
from jaxhaze.arrays import Features, Pixels, Scores, Tree
from jaxhaze.data import pipeline
from jaxhaze.data.records import Record
from jaxhaze.errors import JaxhazeError
from jaxhaze.tasks.task import Batch
from jaxhaze.training import hosts
from jaxhaze.training.state import AXIS, replicated, sharded
from jaxhaze.training.step import Trainer
from jaxhaze.weights.file import Weights

#: How many examples are shown, which is also how many crops a device scores at once.
SAMPLES = 4


class Validation(NamedTuple):
    scores: dict[str, float]
    #: For each of the first examples, its pictures by their titles.
    samples: list[dict[str, Pixels]]


Validator: TypeAlias = Callable[[Tree], Validation]


def on_crops(trainer: Trainer, records: Sequence[Record]) -> Validator:
    """Each device scores its share."""
    data, task, network = trainer.config.data_for(trainer.stage), trainer.task, trainer.network
    # One seed for every run, so that their scores can be compared.
    examples, crops = task.examples(records, data, trainer.stage.size, seed=0), data.validation_crops
    size = min(SAMPLES, math.ceil(crops / jax.device_count())) * jax.device_count()

    def score(variables: Tree, batch: Batch) -> tuple[dict[str, Scores], list[dict[str, Features]]]:
        batch = task.finish(batch)
        with jax.default_matmul_precision("highest"):  # as in inference, where an accelerator would round
            result = network.apply(variables, *(batch[name] for name in network.inputs))
        scores, pictures = task.judge(result, batch, trainer.stage.metric)
        like = batch[network.inputs[0]]
        # In a list, because a dictionary would come back sorted.
        shown = [{title: jnp.broadcast_to(x, like.shape).clip(0, 1)} for title, x in pictures.items()]
        return lax.all_gather(scores, AXIS, tiled=True), shown

    mapped = cpu.tuned(jax.pmap(score, AXIS, in_axes=(None, 0), out_axes=None))

    def validate(variables: Tree) -> Validation:
        variables, scores, shown = replicated(variables), list[Tree](), None
        share = jax.process_index(), jax.process_count()
        for batch in pipeline.batches(examples, 0, math.ceil(crops / size), size, data.threads, *share):
            found, pictures = mapped(variables, sharded(batch))
            scores, shown = [*scores, found], shown or pictures
        scores, shown = jax.device_get((scores, shown))
        means = {name: float(np.concatenate([each[name] for each in scores])[:crops].mean()) for name in scores[0]}
        titled = {title: x for each in shown for title, x in each.items()}
        return Validation(means, [dict(zip(titled, row, strict=True)) for row in zip(*titled.values(), strict=True)])

    return validate


def on_whole_pictures(trainer: Trainer, records: Sequence[Record], variables: Tree) -> Validator:
    """Each host scores its share, as `evaluate` would."""
    task, names = trainer.task, [name for name, each in trainer.task.criteria().items() if not each.label]
    # Weights that have yet to learn would pass any check of their tiles.
    model = loading.from_weights(Weights(trainer.config.model, variables), check_tiles=False)

    def validate(variables: Tree) -> Validation:
        model.update(variables)
        sums, samples = np.zeros(len(names), np.float32), list[dict[str, Pixels]]()
        with hosts.together():
            for record in records[jax.process_index() :: jax.process_count()]:
                arrays = record.read()
                try:
                    result = task.predict(model, arrays)
                    scores = task.validate(result, arrays)
                except JaxhazeError as error:
                    raise JaxhazeError(f"validating on {record.name}: {error}") from None
                sums += [scores[name] / len(records) for name in names]
                if len(samples) < SAMPLES:
                    source, truth = task.pictures(arrays)
                    samples.append({"input": source, "result": result, "truth": result if truth is None else truth})
        return Validation(dict(zip(names, hosts.from_all(sums).sum(0).tolist(), strict=True)), samples)

    return validate
