"""How much a saliency model uses the light field, and the DLLF paper's comparison at the size of dllf_lite.

    saliency.py model TEST [WEIGHTS]               scores one model, by default the bundled one
    saliency.py fusions TRAIN TEST [VARIANT]...    trains and scores each variant with three seeds, in 11 GB

TRAIN and TEST have pictures with masks and depth.
"""

import sys
import tempfile
from collections.abc import Iterator

import jax
import numpy as np
from scipy import ndimage

import jaxhaze
from jaxhaze import losses
from jaxhaze.data.cache import in_this_process
from jaxhaze.data.focus import SLICES, depth_levels, stack_of
from jaxhaze.data.records import Arrays
from jaxhaze.data.sources import open_data
from jaxhaze.inference.engines.small_copy import small_copy
from jaxhaze.media.pixels import from_unit
from jaxhaze.tasks.saliency.scores import score_mask, summarise
from jaxhaze.tasks.task import Batch
from jaxhaze.training import presets
from jaxhaze.training.job import Job
from jaxhaze.training.state import replicated, sharded
from jaxhaze.training.step import fgsm
from jaxhaze.weights.file import Weights

EPSILON, SEEDS = 2 / 255, 3

SHORT = {"model.size": 128, "stages.main.size": 128, "stages.main.steps": 400, "stages.main.optimizer.average": 0.98}
SHORT |= {"model.either_order": False}

VARIANTS = {
    "recurrent": {},
    "late": {"model.fusion": "late"},
    "attention": {"model.fusion": "attention"},
    "all_focus": {"model.fusion": "all_focus"},
    "adversarial": {"stages.main.perturbation": EPSILON},
    "no attention loss": {"stages.main.losses.attention": 0.0},
}


def scenes_of(folder: str, recipe: str | None = None) -> list[Arrays]:
    """With the stacks that `evaluate` renders, or those of a recipe of `synthesize`."""
    if recipe:
        with tempfile.TemporaryDirectory() as made:
            jaxhaze.synthesize(folder, made, recipe=recipe)
            return scenes_of(made)
    scenes = (record.read() for record in open_data(folder))
    return [scene | {"stack": stack_of(scene)} for scene in scenes]


def scored(masks: list[np.ndarray], scenes: list[Arrays]) -> dict[str, float]:
    rows = []
    for mask, scene in zip(masks, scenes, strict=True):
        truth = scene["mask"][..., 0] > 0
        resized = ndimage.zoom(mask, np.divide(truth.shape, mask.shape), order=1, mode="nearest", grid_mode=True)
        rows.append(score_mask(from_unit(resized, np.uint8), truth))
    means = summarise(rows)
    return {name: round(means[name], 4) for name in ("s_measure", "mae", "max_f", "max_e", "weighted_f", "iou")}


def with_stacks(model: jaxhaze.SaliencyModel, scenes: list[Arrays]) -> dict[str, float]:
    return scored([model(scene["image"], scene["stack"]) for scene in scenes], scenes)


def with_flat_stacks(model: jaxhaze.SaliencyModel, scenes: list[Arrays]) -> dict[str, float]:
    return scored([model(scene["image"], [scene["image"]] * len(scene["stack"])) for scene in scenes], scenes)


def attacked(model: jaxhaze.SaliencyModel, scenes: list[Arrays]) -> dict[str, float]:
    """Scores the model's own small copy after one FGSM step against this model."""

    @jax.jit
    def mask(image: jax.Array, stack: jax.Array, truth: jax.Array) -> jax.Array:
        gradient = jax.grad(lambda x: losses.cross_entropy(model.predict(x, stack).logits, truth))(image)
        return model.apply(fgsm(image, gradient, EPSILON), stack)[0, ..., 0]

    square, masks = (model.module.size,) * 2, []
    for scene in scenes:
        image, truth, *stack = (small_copy(x, square) for x in (scene["image"], scene["mask"], *scene["stack"]))
        masks.append(np.asarray(mask(image[None], np.stack(stack)[None], truth[None, ..., :1])))
    return scored(masks, scenes)


def attention(model: jaxhaze.SaliencyModel, scenes: list[Arrays]) -> dict[str, float]:
    """The last step's weight on the three slices that are focused nearest to the object's median depth.

    Most objects are near, so fixed weights can have a high share too. But they cannot correlate with that depth.
    """
    planes, rows = np.linspace(0, 255, SLICES), []
    for scene in scenes:
        if (weights := model.analyse(scene["image"], scene["stack"]).attention) is None:
            return {}
        truth = scene["mask"][..., 0] > 0
        depth = np.median(depth_levels(scene["depth"], *truth.shape)[truth])
        rows.append((weights[-1, np.argsort(np.abs(planes - depth))[:3]].sum(), weights[-1] @ planes, depth))
    shares, attended, depths = np.transpose(rows)
    return {"attention's share": float(shares.mean()), "correlation": float(np.corrcoef(attended, depths)[0, 1])}


def one_model(test: str, weights: str = "dllf_lite") -> None:
    model, plain = jaxhaze.load(weights), scenes_of(test)
    offsets = np.linspace(-0.5, 0.5, 192) ** 2
    print("centre prior", scored([np.exp(-np.add.outer(offsets, offsets) / (2 * 0.2**2))] * len(plain), plain))
    for recipe in (None, "lens", "camouflage"):
        scenes = scenes_of(test, recipe) if recipe else plain
        print(recipe or "plain", with_stacks(model, scenes), "flat", with_flat_stacks(model, scenes), flush=True)
        print("  reversed", with_stacks(model, [scene | {"stack": scene["stack"][::-1]} for scene in scenes]))
    print(attention(model, plain))
    print("perturbed", attacked(model, plain))


def short_job(train: str, changes: dict[str, object]) -> Job:
    return Job.prepare(presets.resolve(jaxhaze.get_config("dllf_lite"), SHORT | changes), train)


def short_runs(train: str, changes: dict[str, object], streams: list[list[Batch]]) -> Iterator[Weights]:
    """One run on each stream, from starting weights of its own. They share a step, which is slow to compile."""
    job = short_job(train, changes)
    trainer = job.spans[0].trainer
    for seed, batches in enumerate(streams):
        state = replicated(jax.jit(trainer.start)(short_job(train, changes | {"seed": seed}).start.variables()))
        for batch in batches:
            state, _ = jax.block_until_ready(trainer.mapped_step(state, None, sharded(batch), np.zeros(1, np.int32)))
        yield Weights(job.config.model, jax.device_get(trainer.weights(state)))


def fusions(train: str, test: str, *names: str) -> None:
    plain, hidden, job = scenes_of(test), scenes_of(test, "camouflage"), short_job(train, {})
    # Every variant learns from the same batches, so they are rendered once.
    records, stage = in_this_process(job.data.training), job.spans[0].trainer.stage
    examples = (job.task.examples(records, job.config.data, stage.size, seed) for seed in range(SEEDS))
    streams = [list(each[: stage.steps * stage.batch].batch(stage.batch)) for each in examples]
    for name in names or VARIANTS:
        rows = []
        for model in map(jaxhaze.SaliencyModel, short_runs(train, VARIANTS[name], streams)):
            scores = with_stacks(model, plain)
            row = {"S": scores["s_measure"], "MAE": scores["mae"], "camouflage IoU": with_stacks(model, hidden)["iou"]}
            row |= attention(model, plain)
            if name in ("recurrent", "adversarial"):
                row["perturbed S"] = attacked(model, plain)["s_measure"]
            print(name, row, flush=True)
            rows.append(row)
        columns = {key: [row[key] for row in rows] for key in rows[0]}
        print(name, ", ".join(f"{key} {np.mean(x):.3f} ± {np.std(x, ddof=1):.3f}" for key, x in columns.items()))


if __name__ == "__main__":
    {"model": one_model, "fusions": fusions}[sys.argv[1]](*sys.argv[2:])
