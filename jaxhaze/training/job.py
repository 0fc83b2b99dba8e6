"""Everything that a run needs, gathered and checked before it writes anything."""

import dataclasses
import itertools
import os
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from jaxhaze import models
from jaxhaze.arrays import Tree
from jaxhaze.data import pipeline
from jaxhaze.data.records import Record
from jaxhaze.data.sources import open_all
from jaxhaze.data.split import split
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.files import PathName
from jaxhaze.training import initial, presets, recipe
from jaxhaze.training.config import Config
from jaxhaze.training.step import Trainer
from jaxhaze.weights import imagenet
from jaxhaze.weights.file import Weights, checksum, flatten, shapes_of
from jaxhaze.weights.sources import find_weights


@dataclasses.dataclass(frozen=True)
class Job:
    config: Config
    training: Sequence[Record]
    held_out: Sequence[Record]
    #: The first training record of each data set.
    samples: Sequence[Record]
    #: One for each stage, in order.
    trainers: Mapping[str, Trainer]
    shapes: Tree
    vgg: Tree
    earlier: Weights | None

    @classmethod
    def prepare(
        cls,
        source: PathName | ConfigDict | Mapping[str, Any],
        data: PathName | Sequence[PathName],
        init: PathName | None,
        steps: int | None,
        overrides: Mapping[str, Any] | None,
    ) -> "Job":
        config = presets.resolve(
            presets.get_config(source) if isinstance(source, str | os.PathLike) else source, overrides
        )
        init = init or config.init
        earlier = find_weights(init) if init else None
        sets = open_all(data)
        for records in sets:
            recipe.check_task(config, records)
        splits = [split(records, config.data.held_out) for records in sets]
        training, held_out = (list(itertools.chain(*side)) for side in zip(*splits, strict=True))
        config = presets.scaled(recipe.within_labels(config, pipeline.known_labels([*training, *held_out])), steps)
        recipe.check_batches(config)

        model, shapes = models.build(config.model), shapes_of(config.model)
        if "params" not in shapes:
            raise JaxhazeError(f"{config.model['name']} has nothing to learn")
        vgg, vgg_variables = None, None
        if config.perceptual and config.needs_perceptual:
            vgg, vgg_variables = imagenet.load_vgg(config.perceptual.weights, config.perceptual.layers)
        parts = tuple(sorted(shapes["params"]))
        trainers = {name: Trainer(model, config, config.stages[name], parts, vgg) for name in config.recipe}
        samples = [records[0] for records, _ in splits]
        return cls(config, training, held_out, samples, trainers, shapes, vgg_variables, earlier)

    @property
    def steps(self) -> int:
        return sum(trainer.stage.steps for trainer in self.trainers.values())

    def initial_variables(self) -> Tree:
        if self.earlier:
            return initial.borrowed_variables(self.config, self.earlier, self.shapes)
        return initial.fresh_variables(self.config)

    def fingerprints(self) -> dict[str, int | None]:
        """The data's is from every name and each sample's brightness, so a set may move but not be swapped."""
        names = sorted(record.name for record in (*self.training, *self.held_out))
        pictures = [r.read()["image" if r.light_field else "hazy" if r.fitted else "clear"] for r in self.samples]
        summary = "\n".join([*names, *(f"{picture.mean():.0f}" for picture in pictures)])
        return {
            "data": zlib.crc32(summary.encode(errors="surrogateescape")),
            "init": checksum(flatten(self.earlier.variables)) if self.earlier else None,
        }
