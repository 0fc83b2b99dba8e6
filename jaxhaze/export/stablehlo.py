"""One StableHLO artifact for CPU, CUDA and TPU."""

from pathlib import Path

import jax

from jaxhaze.export.program import Program, Runner

PLATFORMS = ("cpu", "cuda", "tpu")


def write(program: Program, path: Path) -> None:
    exported = jax.export.export(jax.jit(program.function), platforms=PLATFORMS)(*program.inputs.values())
    path.write_bytes(exported.serialize())


def reload(path: Path) -> Runner:
    return jax.jit(jax.export.deserialize(bytearray(path.read_bytes())).call)
