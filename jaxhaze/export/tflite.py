"""TensorFlow Lite, at one size and with its built-in operations only."""

from pathlib import Path

import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from jaxhaze.export.program import Program, Runner
from jaxhaze.export.savedmodel import as_tensorflow


def write(program: Program, path: Path) -> None:
    module = tf.Module()
    module.serve = as_tensorflow(program, ("cpu",))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([module.serve.get_concrete_function()], module)
    path.write_bytes(converter.convert())


def reload(path: Path) -> Runner:
    run = Interpreter(model_content=path.read_bytes()).get_signature_runner()
    return lambda *arrays: next(iter(run(**dict(zip(("image", "stack", "count"), arrays, strict=False))).values()))
