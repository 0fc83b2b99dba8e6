"""Light-field saliency, as training and evaluation see it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from PIL import Image

from jaxhaze.arrays import Features, Pixels, Scores
from jaxhaze.data.focus import stack_of
from jaxhaze.data.records import Arrays, Record
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.image import read_rgb
from jaxhaze.media.pixels import from_unit, to_stored
from jaxhaze.tasks.saliency import scores
from jaxhaze.tasks.saliency.model import SaliencyModel
from jaxhaze.tasks.saliency.terms import TERMS
from jaxhaze.tasks.task import Batch, Criterion, Row, Synthesis, Task, Term


class Saliency(Task):
    model = SaliencyModel
    trains_on = "images with masks, and focal stacks or depth"
    protocols = {"pysodmetrics": scores.METHOD}  # noqa: RUF012

    summarise = staticmethod(scores.summarise)

    def trainable(self, records: Sequence[Record]) -> list[Record]:
        return [record for record in records if "mask" in record.labels]

    def examples(self, records: Sequence[Record], settings: Any, size: int, seed: int) -> Any:
        from jaxhaze.tasks.saliency.examples import examples

        return examples(records, settings, size, seed)

    def term(self, name: str) -> Term | None:
        return Term(TERMS[name], ("mask",)) if name in TERMS else None

    def criteria(self) -> Mapping[str, Criterion]:
        return {"mask_mae": Criterion(False)}

    def judge(self, result: Any, batch: Batch, criterion: str) -> tuple[dict[str, Scores], dict[str, Features]]:
        error = jnp.abs(result.mask - batch["mask"]).mean((1, 2, 3))
        return {"mask_mae": error}, {"image": batch["image"], "result": result.mask, "truth": batch["mask"]}

    def validate(self, prediction: Pixels, arrays: Arrays) -> dict[str, float]:
        return {"mask_mae": float(np.abs(prediction / 255 - (arrays["mask"] > 0)).mean())}

    def scorable(self, records: Sequence[Record], source: str) -> list[Record]:
        if not (masked := self.trainable(records)):
            raise JaxhazeError(f"{source} has no masks to score against")
        return masked

    def predict(self, model: SaliencyModel, arrays: Arrays) -> Pixels:
        return _like_mask(Image.fromarray(from_unit(model(arrays["image"], stack_of(arrays)), np.uint8)), arrays)

    def read_prediction(self, path: Path, arrays: Arrays, protocol: str) -> Pixels:
        return _like_mask(Image.fromarray(to_stored(read_rgb(path), np.uint8)).convert("L"), arrays)

    def score(self, prediction: Pixels, arrays: Arrays, protocol: str, model: Any = None) -> Row:
        return scores.score_mask(prediction[..., 0], arrays["mask"][..., 0] > 0)

    def of_image(self, row: Row, protocol: str) -> Row:
        return {name: value for name, value in scores.summarise([row]).items() if not isinstance(value, list)}

    def pictures(self, arrays: Arrays) -> tuple[Pixels, Pixels | None]:
        return arrays["image"], arrays["mask"]

    def synthesize(self, records: Sequence[Record], request: Synthesis) -> int:
        from jaxhaze.tasks.saliency.synthesis import write_stacks

        return write_stacks(records, request)


def _like_mask(prediction: Image.Image, arrays: Arrays) -> Pixels:
    return np.asarray(prediction.resize(arrays["mask"].shape[1::-1], Image.Resampling.BILINEAR))[..., None]


TASK = Saliency()
