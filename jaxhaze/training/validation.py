"""Scoring a stage on fixed crops of the held-out scenes."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxhaze import metrics
from jaxhaze.arrays import Pixels, Scores, Tree
from jaxhaze.data import pipeline
from jaxhaze.data.records import Record
from jaxhaze.data.rendering import rendered
from jaxhaze.training.config import Stage
from jaxhaze.training.objective import Batch

# Examples with no haze can score anything up to 100 dB, which would swamp the mean.
_PSNR_CEILING = 45.0


class Validator:
    def __init__(self, model: Any, stage: Stage, records: Sequence[Record], data: pipeline.DataSettings) -> None:
        self._model, self._metric, self._data = model, stage.metric, data
        # One seed for every run, so that their scores can be compared.
        self._examples = pipeline.examples(records, data, stage.size, seed=0)
        self._score = jax.jit(self._score_batch)

    def __call__(self, variables: Tree) -> tuple[dict[str, float], Pixels]:
        """The mean scores, and a sheet of pictures for the first few crops."""
        size = math.gcd(self._data.validation_crops, 4)
        batches = pipeline.batches(self._examples, 0, self._data.validation_crops // size, size, self._data.threads)
        scores, sheet = [], None
        for batch in batches:
            score, pictures = self._score(variables, batch)
            scores.append(score)
            sheet = pictures if sheet is None else sheet
        return {name: float(np.mean([s[name] for s in scores])) for name in scores[0]}, np.asarray(sheet)

    def merit(self, scores: dict[str, float]) -> float:
        """The stage's metric, signed so that more is better."""
        return -scores[self._metric] if self._metric in ("light_mse", "mask_mae") else scores[self._metric]

    def _score_batch(self, variables: Tree, batch: Batch) -> tuple[dict[str, Scores], Array]:
        batch = rendered(batch)
        inputs = [batch[name] for name in self._model.inputs]
        result = self._model.bind(variables)(*inputs)
        score: dict[str, Scores]
        # Only what a stage is judged on is shown, so that the rest of the model is never run.
        if self._metric == "mask_mae":
            score = {self._metric: jnp.abs(result.mask - batch["mask"]).mean((1, 2, 3))}
            pictures = [result.mask, batch["mask"]]
        elif self._metric == "transmission_ssim":
            first = result.steps[0]
            score = {self._metric: metrics.ssim(*jnp.broadcast_arrays(first.transmission, batch["transmission"]))}
            pictures = [first.transmission, batch["transmission"]]
        elif self._metric == "light_mse":
            first = result.steps[0]
            score = {self._metric: jnp.square(first.light - batch["light"]).mean((1, 2, 3))}
            pictures = [first.light, batch["light"]]
        else:
            images = {"psnr": result.image.clip(0, 1), "hazy_psnr": batch["hazy"]}
            score = {name: metrics.psnr(x, batch["clear"]).clip(max=_PSNR_CEILING) for name, x in images.items()}
            pictures = [result.transmission, result.light, *(step.image for step in result.steps), batch["clear"]]
        rows = jnp.concatenate(jnp.broadcast_arrays(inputs[0], *pictures), 2)
        return score, rows.reshape(-1, *rows.shape[2:]).clip(0, 1)
