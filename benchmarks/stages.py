"""What each stage of a paper's model earns, on the scenes that its training held out.

    python benchmarks/stages.py SCENES RUN/stages/loop.safetensors RUN/stages/joint.safetensors

Every weights file sees the same examples: whole scenes under the haze of `ipudn_bundled`, and for the light's error
also under the `ipudn_colour_cast` recipe.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np

import jaxhaze
from jaxhaze import cpu, metrics, physics, tasks
from jaxhaze.data.sources import open_data
from jaxhaze.data.split import split
from jaxhaze.resample import shrink
from jaxhaze.tasks.dehazing.synthesis import RECIPES
from jaxhaze.training import presets

EXAMPLES, SIDE = 96, 192


def held_out_examples(scenes: str, haze: dict | None = None) -> list[dict[str, jax.Array]]:
    """Batches of one example each."""
    overrides = {"data.augment": dict(window=(1.0, 1.0), turn=0.0)}
    if haze:
        overrides["data.haze"] = haze
    settings = presets.resolve(jaxhaze.get_config("ipudn_bundled"), overrides).data
    _, records = split(open_data(scenes), settings.held_out)
    task = tasks.named("dehazing")
    examples = task.examples(records, settings, SIDE, seed=0)[:EXAMPLES].batch(1)
    return list(map(jax.jit(task.finish), examples))


def psnr_by_step(model: jaxhaze.Model, examples: list[dict[str, jax.Array]]) -> dict[str, float]:
    def score(variables: dict, batch: dict[str, jax.Array]) -> list[jax.Array]:
        first, *later = model.module.apply(variables, batch["hazy"]).steps
        transmission = jnp.maximum(first.transmission, 0.05)
        pictures = [physics.remove_haze(batch["hazy"], transmission, light) for light in (batch["light"], first.light)]
        pictures = [batch["hazy"], *pictures, *(step.image for step in later)]
        return [metrics.psnr(picture.clip(0, 1), batch["clear"]) for picture in pictures]

    compiled = jax.jit(score, compiler_options=cpu.compiler_options())
    means = np.mean([compiled(model.variables, batch) for batch in examples], axis=(0, 2))
    names = ["hazy", "T with the true A", "T and A", *(f"step {step}" for step in range(1, len(means) - 2))]
    return dict(zip(names, means, strict=True))


def light_errors(model: jaxhaze.Model, examples: list[dict[str, jax.Array]]) -> tuple[float, float]:
    """The mean absolute error of the first estimate of A, and that of the best constant."""

    @jax.jit
    def estimate(variables: dict, hazy: jax.Array) -> jax.Array:
        small = shrink(hazy, model.module.working_shape(SIDE, SIDE))
        return model.module.apply(variables, small, method="estimate").light[0, 0, 0]

    found = np.array([estimate(model.variables, batch["hazy"]) for batch in examples])
    true = np.array([batch["light"][0, 0, 0] for batch in examples])
    return np.abs(found - true).mean(), np.abs(np.median(true, axis=0) - true).mean()


def main(scenes: str, *weights: str) -> None:
    indoor, outdoor = RECIPES["ipudn_colour_cast"]
    mixture = held_out_examples(scenes)
    cast = held_out_examples(
        scenes, dict(indoor=dict(indoor, scenes="indoor"), outdoor=dict(outdoor, scenes="outdoor"))
    )
    for source in weights:
        model = jaxhaze.load(source)
        print(source)
        print("  PSNR:", ", ".join(f"{name} {psnr:.2f}" for name, psnr in psnr_by_step(model, mixture).items()))
        print(
            "  Error of A under a colour cast: {:.3f}, against a constant's {:.3f}".format(*light_errors(model, cast))
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
