"""ONNX, translated from the jaxpr. The converters on offer cannot resample a picture of any size."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import onnx
import onnxruntime
from jax.extend import core

import jaxhaze
from jaxhaze.errors import JaxhazeError
from jaxhaze.export.onnx.graph import Graph, Value
from jaxhaze.export.onnx.rules import RULES
from jaxhaze.export.program import Program, Runner

OPSET = 18


def write(program: Program, path: Path) -> None:
    # This also unrolls the loops.
    with jax.disable_jit():
        traced = jax.make_jaxpr(program.function)(*program.inputs.values())
    inputs = [Value(name, spec.shape, spec.dtype) for name, spec in program.inputs.items()]
    graph = Graph(inputs)
    (result,) = _translate(graph, traced, inputs)
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    model = onnx.helper.make_model_gen_version(
        graph.finish(result, program.output),
        opset_imports=opsets,
        producer_name="jaxhaze",
        producer_version=jaxhaze.__version__,
    )
    onnx.checker.check_model(model)
    path.write_bytes(model.SerializeToString())


def reload(path: Path) -> Runner:
    session = onnxruntime.InferenceSession(path.read_bytes(), providers=["CPUExecutionProvider"])
    names = [spec.name for spec in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))[0]


def _translate(graph: Graph, closed: Any, arguments: Sequence[Value]) -> list[Value]:
    jaxpr = closed.jaxpr
    names = {var: graph.constant(np.asarray(x)) for var, x in zip(jaxpr.constvars, closed.consts, strict=True)}
    names |= {var: value.name for var, value in zip(jaxpr.invars, arguments, strict=True)}

    def read(var: Any) -> Value:
        shape, dtype = var.aval.shape, var.aval.dtype
        name = graph.constant(np.asarray(var.val, dtype)) if isinstance(var, core.Literal) else names[var]
        return Value(name, shape, dtype)

    for equation in jaxpr.eqns:
        operands, primitive = list(map(read, equation.invars)), equation.primitive.name
        if inner := equation.params.get("call_jaxpr") or equation.params.get("jaxpr"):
            if not hasattr(inner, "consts"):  # remat's takes its constants as operands
                inner = core.ClosedJaxpr(inner, ())
            results = [value.name for value in _translate(graph, inner, operands)]
        elif len(equation.outvars) == 1 and (empty := equation.outvars[0].aval).size == 0:
            results = [graph.cast(graph.node("ConstantOfShape", graph.integers(empty.shape)), empty.dtype)]
        elif primitive in RULES:
            made = RULES[primitive](graph, equation.outvars[0].aval, *operands, **equation.params)
            results = [made] if isinstance(made, str) else made
        else:
            raise JaxhazeError(f"this model uses the operation {primitive}, which the ONNX export lacks")
        names.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))
