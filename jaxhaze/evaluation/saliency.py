"""Scores for every light field in a data set."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image
from tqdm.auto import tqdm

from jaxhaze.data.focus import stack_of
from jaxhaze.data.records import Record
from jaxhaze.evaluation.mask_scores import METHOD, score_mask, summarise
from jaxhaze.evaluation.predictions import find_predictions
from jaxhaze.inference.saliency import SaliencyModel
from jaxhaze.media.image import read_rgb
from jaxhaze.media.pixels import convert, from_unit


@dataclasses.dataclass(frozen=True)
class SaliencyEvaluation:
    """The set's scores, and each image's own."""

    count: int
    mae: float
    s_measure: float
    max_f: float
    mean_f: float
    adaptive_f: float
    weighted_f: float
    max_e: float
    mean_e: float
    adaptive_e: float
    images: list[dict[str, Any]] = dataclasses.field(repr=False)
    protocol: str = "pysodmetrics"
    method: ClassVar[str] = METHOD

    def __str__(self) -> str:
        return (
            f"{self.count} scenes: S {self.s_measure:.4f}, MAE {self.mae:.4f}, weighted F {self.weighted_f:.4f}\n"
            f"Max, mean and adaptive F: {self.max_f:.4f}, {self.mean_f:.4f}, {self.adaptive_f:.4f}\n"
            f"Max, mean and adaptive E: {self.max_e:.4f}, {self.mean_e:.4f}, {self.adaptive_e:.4f}"
        )


def score_light_fields(records: Sequence[Record], source: SaliencyModel | Path) -> SaliencyEvaluation:
    """`source` is a model, or a folder of predictions."""
    paths = find_predictions(source, [record.name for record in records]) if isinstance(source, Path) else {}
    scores = []
    for record in tqdm(records, unit="scene", leave=False, disable=None):
        arrays = record.read()
        if isinstance(source, Path):
            prediction = Image.fromarray(convert(read_rgb(paths[record.name]), np.uint8)).convert("L")
        else:
            prediction = Image.fromarray(from_unit(source(arrays["image"], stack_of(arrays)), np.uint8))
        truth = arrays["mask"][..., 0] > 0
        scores.append(score_mask(np.asarray(prediction.resize(truth.shape[::-1], Image.Resampling.BILINEAR)), truth))
    rows = [{"name": record.name, **summarise([score])} for record, score in zip(records, scores, strict=True)]
    return SaliencyEvaluation(len(rows), images=rows, **summarise(scores))  # type: ignore[arg-type]
