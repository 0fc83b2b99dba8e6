"""TensorFlow's SavedModel, whose one operation calls the StableHLO."""

from pathlib import Path
from typing import Any

import tensorflow as tf
from jax.experimental import jax2tf

from jaxhaze.export.program import Program, Runner
from jaxhaze.export.stablehlo import PLATFORMS


def as_tensorflow(program: Program, platforms: tuple[str, ...]) -> Any:
    """A `tf.function` with the program's names for its inputs and its output."""
    specs = program.inputs.values()
    converted = jax2tf.convert(
        program.function,
        polymorphic_shapes=[", ".join(map(str, spec.shape)) for spec in specs],
        with_gradient=False,
        native_serialization_platforms=platforms,
    )
    signature = [
        tf.TensorSpec([side if isinstance(side, int) else None for side in spec.shape], spec.dtype, name)
        for name, spec in program.inputs.items()
    ]
    return tf.function(lambda *arrays: {program.output: converted(*arrays)}, signature, autograph=False)


def write(program: Program, path: Path) -> None:
    module = tf.Module()
    module.serve = as_tensorflow(program, PLATFORMS)
    tf.saved_model.save(module, str(path), signatures=module.serve)


def reload(path: Path) -> Runner:
    module = tf.saved_model.load(str(path))
    return lambda *arrays: next(iter(module.serve(*arrays).values())).numpy()
