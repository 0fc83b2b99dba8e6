"""TensorFlow Lite, at one size and with its built-in operations only."""

from pathlib import Path

import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from jaxhaze.errors import JaxhazeError
from jaxhaze.export.program import Program, Runner
from jaxhaze.export.savedmodel import as_tensorflow


def write(program: Program, path: Path) -> None:
    module = tf.Module()
    module.serve = as_tensorflow(program, ("cpu",))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([module.serve.get_concrete_function()], module)
    try:
        converted = converter.convert()
    except Exception as error:  # the converter's own error type is private
        raise JaxhazeError(f"TFLite cannot hold this model ({str(error).splitlines()[0][-200:]})") from error
    path.write_bytes(converted)


def reload(path: Path) -> Runner:
    run = Interpreter(model_content=path.read_bytes()).get_signature_runner()
    return lambda *arrays: next(iter(run(**dict(zip(("image", "stack", "count"), arrays, strict=False))).values()))
