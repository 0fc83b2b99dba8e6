"""Batch normalisation with PyTorch's constants, and the three places its statistics can come from."""

from typing import Literal, NamedTuple

import flax.linen as nn

from jaxhaze.arrays import Features
from jaxhaze.models.mode import Mode

EPSILON = 1e-5


class Norm(NamedTuple):
    """Call it inside a compact module to add a normalisation layer."""

    #: "batch" uses the whole batch across `axis`, and updates the stored statistics.
    statistics: Literal["stored", "batch", "image"] = "stored"
    axis: str | None = None

    @classmethod
    def of(cls, part: str, mode: Mode) -> "Norm":
        return cls("batch" if part in mode.training else "stored", mode.axis)

    def __call__(self, x: Features, name: str) -> Features:
        if self.statistics == "image":
            return nn.InstanceNorm(epsilon=EPSILON, dtype=x.dtype, use_fast_variance=False, name=name)(x)
        stored = self.statistics == "stored"
        return nn.BatchNorm(stored, momentum=0.9, epsilon=EPSILON, dtype=x.dtype, axis_name=self.axis, name=name)(x)
