"""What is exported: a model's whole pipeline as one function of arrays."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from jaxhaze.errors import JaxhazeError
from jaxhaze.inference.model import Model
from jaxhaze.tasks.saliency.model import SaliencyModel

#: A function of arrays that gives one array, in any runtime.
Runner = Callable[..., Any]


@dataclasses.dataclass(frozen=True)
class Program:
    function: Callable[..., Array]
    #: In the function's order. Where the size is free, their shapes hold the symbols `height` and `width`.
    inputs: dict[str, jax.ShapeDtypeStruct]
    output: str

    @classmethod
    def of(cls, model: Model | SaliencyModel, size: tuple[int, int] | None) -> "Program":
        sides = size or jax.export.symbolic_shape("height, width")
        inputs = {"image": jax.ShapeDtypeStruct((1, *sides, 3), np.float32)}
        if isinstance(model, SaliencyModel):
            inputs["stack"] = jax.ShapeDtypeStruct((1, model.module.slices, *sides, 3), np.float32)
            inputs["count"] = jax.ShapeDtypeStruct((1,), np.int32)
            return cls(model.apply, inputs, "mask")
        if size is None and model.network.working_shape(100, 100) != model.network.working_shape(200, 200):
            raise JaxhazeError(f"this {model.config['name']} model estimates haze on a copy whose size varies")
        return cls(lambda image: model.apply(image), inputs, "dehazed")


def shrunk_trial_size(model: Model | SaliencyModel) -> tuple[int, int]:
    """Returns a size that the model has to shrink, by a different and uneven factor on each side."""
    if isinstance(model, SaliencyModel):
        height = width = model.module.size
    else:
        height, width = model.network.working_shape(100, 100)
    return height * 3 // 2 + 11, width * 5 // 2 + 5


def trial(model: Model | SaliencyModel, height: int, width: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Inputs for the program, and what the model itself makes of them."""
    squares = np.random.default_rng(0).random((height // 6 + 1, width // 6 + 1, 3)).repeat(6, 0).repeat(6, 1)
    nearness = np.linspace(0.3, 0.8, height)[:, None, None]
    image = (squares[None, :height, :width] * nearness + 0.85 * (1 - nearness)).astype(np.float32)
    if isinstance(model, Model):
        return [image], model.dehaze(image)
    from jaxhaze.data.focus import render_stack

    count = max(1, model.module.slices - 1)
    stack = np.zeros((1, model.module.slices, height, width, 3), np.float32)
    # An object in front, or the mask would be blank and any export would match it.
    depth = np.ones((height, width, 1), np.float32)
    depth[height // 4 : height * 2 // 3, width // 5 : width * 3 // 5] = 0
    stack[0, :count] = render_stack(image[0], depth, count) / 255
    return [image, stack, np.array([count], np.int32)], model(image[0], stack[0, :count])[None, ..., None]
