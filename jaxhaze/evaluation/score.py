"""Scores for every pair in a data set, each counted once."""

import dataclasses
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from jaxhaze.arrays import Pixels
from jaxhaze.data.readers import aligned
from jaxhaze.data.records import Record
from jaxhaze.data.sources import open_data
from jaxhaze.errors import JaxhazeError
from jaxhaze.evaluation.predictions import find_predictions
from jaxhaze.evaluation.protocols import PROTOCOLS, score
from jaxhaze.evaluation.saliency import SaliencyEvaluation, score_light_fields
from jaxhaze.inference.loading import for_haze, for_saliency
from jaxhaze.inference.model import Model
from jaxhaze.inference.saliency import SaliencyModel
from jaxhaze.media.files import PathName, refuse_existing, refuse_inputs
from jaxhaze.media.image import read_rgb
from jaxhaze.media.pixels import convert
from jaxhaze.media.table import write_table
from jaxhaze.weights.sources import parts_of_run


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """Means over the images, and each image's own scores."""

    count: int
    psnr: float
    ssim: float
    ciede2000: float
    protocol: str
    images: list[dict[str, Any]] = dataclasses.field(repr=False)

    @property
    def method(self) -> str:
        return PROTOCOLS[self.protocol]

    def __str__(self) -> str:
        return f"{self.count} images: PSNR {self.psnr:.2f} dB, SSIM {self.ssim:.4f}, CIEDE2000 {self.ciede2000:.2f}"


def evaluate(
    data: PathName,
    model: Model | SaliencyModel | None = None,
    *,
    predictions: PathName | None = None,
    protocol: str = "rgb",
    csv: PathName | None = None,
    overwrite: bool = False,
) -> Any:
    """Scores a model (by default the bundled one) or a folder of predictions against the truth.

    Returns an `Evaluation`, or a `SaliencyEvaluation` if the data are light fields.
    """
    if protocol not in PROTOCOLS:
        raise JaxhazeError(f"unknown protocol {protocol!r}; choose from {', '.join(PROTOCOLS)}")
    if model and predictions:
        raise JaxhazeError("give a model or predictions, not both")
    if csv:
        weights = model.source if model else None
        # An earlier table beside the pictures is no input.
        folders = [] if Path(csv).suffix.lower() == ".csv" else [data, predictions]
        refuse_inputs([Path(csv)], [*folders, weights, *parts_of_run(weights)])
        refuse_existing(Path(csv), overwrite)
    records, folder = open_data(data), Path(predictions) if predictions else None
    result: Evaluation | SaliencyEvaluation
    if records[0].light_field:
        if not records[0].labels:
            raise JaxhazeError(f"{data} has no masks to score against")
        if protocol != "rgb":
            raise JaxhazeError(f"the protocol {protocol} is for hazy pictures, and {data} holds light fields")
        result = score_light_fields(records, folder or for_saliency(model))
    elif pairs := [record for record in records if record.paired and not record.fitted]:
        result = _score_pairs(pairs, _from_files(folder, pairs) if folder else _from_model(for_haze(model)), protocol)
    elif any(record.fitted for record in records):
        raise JaxhazeError(f"{data} has no clear pictures to score against; fitted labels are only for training")
    else:
        raise JaxhazeError(f"{data} has no hazy pictures; `jaxhaze synthesize` makes them from depth")
    if csv:
        write_table(Path(csv), result.images)
    return result


def _score_pairs(pairs: Sequence[Record], predict: Callable[[Record, Pixels], Pixels], protocol: str) -> Evaluation:
    rows = []
    for pair in tqdm(pairs, unit="image", leave=False, disable=None):
        arrays = pair.read()
        result, truth = (convert(x, np.uint8) for x in (predict(pair, arrays["hazy"]), arrays["clear"]))
        try:
            rows.append({"name": pair.name, **score(result, truth, protocol), "protocol": protocol})
        except JaxhazeError as error:
            raise JaxhazeError(f"{pair.name}: {error}") from None
    psnr, ssim, ciede2000 = (statistics.fmean(row[name] for row in rows) for name in ("psnr", "ssim", "ciede2000"))
    return Evaluation(len(rows), psnr, ssim, ciede2000, protocol, rows)


def _from_model(model: Model) -> Callable[[Record, Pixels], Pixels]:
    def predict(_: Record, hazy: Pixels) -> Pixels:
        # A grey file is dehazed as grey, as `dehaze` would save it.
        grey = hazy.strides[2] == 0
        return np.broadcast_to(model.dehaze(hazy[..., :1] if grey else hazy), hazy.shape)

    return predict


def _from_files(folder: Path, pairs: Sequence[Record]) -> Callable[[Record, Pixels], Pixels]:
    paths = find_predictions(folder, [pair.name for pair in pairs])
    return lambda pair, hazy: aligned(read_rgb(paths[pair.name]), hazy.shape, paths[pair.name], "its hazy picture")
