"""The first thing to run on a new machine: python benchmarks/accelerator.py [MODEL]... [twin]

For each model it checks inference against the CPU's result, then times the real train step and input pipeline in
float32 and bfloat16. Where PyTorch is installed, it times IPUDN's loop beside a twin. It needs no data and no download.
Each model reports before the next is compiled, which can take minutes on a GPU.
On a CPU, where compiling is slow, the models are cut to one layer of each kind and the crops are small.
"""

import contextlib
import importlib.util
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from PIL import Image

import jaxhaze
from jaxhaze import cpu, models
from jaxhaze.data import workers
from jaxhaze.inference.engines.compiling import compiled
from jaxhaze.models.ipudn import Estimate
from jaxhaze.training import presets
from jaxhaze.training.feeding import Feed, feeding
from jaxhaze.training.job import Job
from jaxhaze.training.state import replicated
from jaxhaze.weights.file import flatten, shapes_of, unflatten

# PyTorch needs room on the same GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# Each preset's stage, its batch for a device, and what shrinks it for a CPU.
STAGES = {
    "ipudn_lite": ("main", 128, dict(widths=(8, 8), attention_layers=1, steps=1, imagenet=False, size=32)),
    "ipudn": ("loop", 8, dict(dense_layers=(1, 1, 1), residual_blocks=1, steps=1, size=64, light_width=8)),
    "dcpdn": ("refinement", 4, dict(dense_layers=(1, 1, 1), light_size=256)),
    "gunet": ("main", 16, dict(blocks=1, levels=1)),
    "dllf": ("main", 2, dict(layers=(1, 1, 1, 1, 1), vgg_width=8, size=32, steps=1)),
}
SECONDS = 1 if cpu.in_use() else 3
DTYPES = ("float32", "bfloat16")
PHOTO = np.asarray(Image.open(Path(__file__).parents[1] / "docs/example.jpg"))


def random_variables(config: dict[str, Any]) -> Any:
    """Kernels keep the signal's size, so that every layer has a say in the result."""
    rng = np.random.default_rng(0)

    def draw(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name.endswith("kernel"):
            return rng.standard_normal(shape, np.float32) * 0.5 / float(np.prod(shape[:-1])) ** 0.5
        return np.full(shape, 1.0 if name.endswith(("scale", "var")) else 0.1, np.float32)

    return unflatten({name: draw(name, x.shape) for name, x in flatten(shapes_of(config)).items()})


def examples(preset: str) -> list[dict[str, np.ndarray]]:
    depth = np.linspace(255, 0, 460).astype(np.uint8)[:, None].repeat(620, 1)
    crops = (PHOTO[4 * i : 4 * i + 460, 8 * i : 8 * i + 620].copy() for i in range(64))
    return [
        dict(image=x, depth=depth, mask=depth < 99) if preset == "dllf" else dict(clear=x, depth=depth) for x in crops
    ]


def job_for(preset: str, dtype: str) -> Job:
    stage, batch, smaller = STAGES[preset]
    changes = {"recipe": (stage,), "dtype": dtype, "encoder": None, "device_batch": 2 if cpu.in_use() else batch}
    changes |= {f"stages.{stage}.perturbation": 0.0}
    if cpu.in_use():
        changes |= {f"model.{key}": value for key, value in smaller.items()} | {f"stages.{stage}.size": 32}
    else:
        changes |= {"data.workers": workers.spare_cores()}
    return Job.prepare(presets.resolve(jaxhaze.get_config(preset), changes), examples(preset), steps=10**6)


def error_against_cpu(job: Job) -> float:
    """In 8-bit levels. On a CPU it compares the operations that accelerators get with those that it gets itself."""
    network, variables = job.spans[0].trainer.network, random_variables(job.config.model)
    image = PHOTO[None, ::12, ::12][:, :64, :64].astype(np.float32) / 255
    inputs = [image + x if x.ndim > 1 else x for x in map(np.asarray, network.blank_inputs(64))]
    with cpu.standard_operations():
        found = compiled(lambda v, *x: network.apply(v, *x)[0])(variables, *inputs)
    with jax.default_device(jax.devices("cpu")[0]):
        expected = compiled(lambda v, *x: network.apply(v, *x)[0])(variables, *inputs)
    return 255 * float(np.abs(np.clip(found, 0, 1) - np.clip(expected, 0, 1)).max())


class Step(NamedTuple):
    compiled: Any
    state: Any
    flags: np.ndarray
    compile_seconds: float


def compiled_step(job: Job) -> Step:
    trainer, flags = job.spans[0].trainer, np.zeros(jax.local_device_count(), np.int32)
    state = replicated(jax.jit(trainer.start)(random_variables(job.config.model)))
    batch, start = next(Feed(job.data.training, 0).batches("", trainer, 0)), time.perf_counter()
    step = trainer.mapped_step.lower(state, None, batch, flags).compile()
    return Step(step, state, flags, time.perf_counter() - start)


def training(job: Job, step: Step, batches: Iterator[Any]) -> str:
    stage = job.spans[0].trainer.stage
    state, report = jax.block_until_ready(step.compiled(step.state, None, next(batches), step.flags))
    start, steps, waited = time.perf_counter(), 0, 0.0
    while time.perf_counter() < start + SECONDS:
        asked = time.perf_counter()
        batch, before = next(batches), report
        waited, steps = waited + time.perf_counter() - asked, steps + 1
        state, report = step.compiled(state, None, batch, step.flags)
        jax.block_until_ready(before)
    loss, seconds = float(report["loss"]), time.perf_counter() - start
    if not np.isfinite(loss):
        raise SystemExit(f"the loss of {job.config.model['name']} is not finite")
    sizes = step.compiled.memory_analysis()
    return (
        f"{steps * stage.batch / seconds:.0f} images/s in batches of {stage.batch}×{stage.size}×{stage.size}, "
        f"input wait {waited / seconds:.0%}, compiled in {step.compile_seconds:.0f} s, "
        f"{(sizes.temp_size_in_bytes + sizes.argument_size_in_bytes) / 2**30:.1f} GiB"
    )


def loop_steps() -> tuple[str, list[Callable[[], float]]]:
    """One step of Adam on IPUDN's full-size loop: ours, then the twin's in each memory format."""
    import torch
    from torch_twin import Loop

    on_gpu = jax.default_backend() == "gpu" and torch.cuda.is_available()
    batch, side = (8, 224) if on_gpu else (2, 128)
    module, adam = models.build({"name": "ipudn"}), optax.adam(1e-4)
    params = random_variables({"name": "ipudn"})["params"]["loop"]
    hazy = np.stack([PHOTO[:side, i : i + side] for i in range(batch)]).astype(np.float32) / 255
    given = hazy, hazy[..., :1], hazy[:, :1, :1]

    def loss(params: Any, hazy: Any, *estimate: Any) -> Any:
        result = module.apply({"params": {"loop": params}}, hazy, Estimate(*estimate), method="restore")
        return jnp.abs(result.image - hazy**2).mean()

    def step(params: Any, state: Any, *given: Any) -> Any:
        value, gradients = jax.value_and_grad(loss)(params, *given)
        updates, state = adam.update(gradients, state)
        return value, optax.apply_updates(params, updates), state

    def twin_step(layout: torch.memory_format) -> Callable[[], float]:
        place = dict(device="cuda" if on_gpu else "cpu", memory_format=layout)
        twin = Loop(flatten(params), module.steps).to(**place)
        tensors = [torch.tensor(x.transpose(0, 3, 1, 2).copy()).to(**place) for x in given]
        optimizer = torch.optim.Adam(twin.parameters(), 1e-4)

        def torch_step() -> float:
            optimizer.zero_grad()
            value = (twin(*tensors) - tensors[0] ** 2).abs().mean()
            value.backward()
            optimizer.step()
            return value.item()

        return torch_step

    torch.backends.cudnn.benchmark = True
    arguments = jax.device_put((params, adam.init(params), *given))
    ours = jax.jit(step, compiler_options=cpu.compiler_options()).lower(*arguments).compile()
    twins = map(twin_step, (torch.contiguous_format, torch.channels_last))
    return f"{batch}×{side}×{side}", [lambda: float(jax.block_until_ready(ours(*arguments))[0]), *twins]


def beside_pytorch(shape: str, steps: list[Callable[[], float]]) -> str:
    ours, *theirs = (each() for each in steps)
    if not np.allclose(theirs, ours, rtol=0.01):
        raise SystemExit(f"the twin's losses are {theirs} and ours {ours}")
    ours, plain, last = np.median([[timed(each) for each in steps] for _ in range(3 if cpu.in_use() else 9)], 0)
    return (
        f"IPUDN's loop at {shape}: {ours:.3f} s, which is {ours / plain:.2f} times PyTorch's {plain:.3f} s, "
        f"and {ours / last:.2f} times its {last:.3f} s with channels last"
    )


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(preset: str) -> float:
    """Prints one model's lines, and returns its error against the CPU."""
    jobs = {dtype: job_for(preset, dtype) for dtype in DTYPES}
    job = jobs["float32"]
    with ThreadPoolExecutor(1 + workers.spare_cores()) as pool:
        steps = {dtype: pool.submit(compiled_step, each) for dtype, each in jobs.items()}
        error = pool.submit(error_against_cpu, job).result()
        print(f"{preset}: within {error:.2f} levels of the CPU's result", flush=True)
    with (
        feeding(job.data.training, job.config.data.workers) as feed,
        contextlib.closing(feed.batches("", job.spans[0].trainer, 0)) as batches,
    ):
        for dtype, step in steps.items():
            print(f"{preset}, {dtype}: {training(job, step.result(), batches)}", flush=True)
    return error


def main(wanted: list[str]) -> None:
    print(f"{jax.device_count()} × {jax.devices()[0].device_kind}, jax {jax.__version__}", flush=True)
    errors = [measure(preset) for preset in STAGES if preset in wanted]
    if "twin" in wanted and importlib.util.find_spec("torch"):
        print(beside_pytorch(*loop_steps()))
    if not all(error <= 1 for error in errors):
        raise SystemExit("a model is more than one level from the CPU's result")


if __name__ == "__main__":
    main(sys.argv[1:] or [*STAGES, "twin"])
