"""The whole pipeline as one StableHLO artifact for CPU, CUDA and TPU."""

from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

from jaxhaze.arrays import Images
from jaxhaze.errors import JaxhazeError
from jaxhaze.inference.model import Model


def write(model: Model, path: Path, size: tuple[int, int] | None) -> None:
    if size is None and model.module.working_shape(100, 100) != model.module.working_shape(200, 200):
        raise JaxhazeError(f"this {model.config['name']} model exports at one size; give it with --size HEIGHTxWIDTH")
    image = jax.ShapeDtypeStruct((1, *(size or jax.export.symbolic_shape("height, width")), 3), np.float32)
    exported = jax.export.export(jax.jit(lambda x: model.apply(x)), platforms=("cpu", "cuda", "tpu"))(image)
    path.write_bytes(exported.serialize())


def reload(path: Path) -> Callable[..., Images]:
    return jax.jit(jax.export.deserialize(bytearray(path.read_bytes())).call)
