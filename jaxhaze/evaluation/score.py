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
from jaxhaze.inference.model import Model, load
from jaxhaze.media.files import PathName, refuse_existing
from jaxhaze.media.image import read_rgb
from jaxhaze.media.pixels import convert
from jaxhaze.media.table import write_table


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """Means over the images, and each image's own scores."""

    count: int
    psnr: float
    ssim: float
    ciede2000: float
    protocol: str
    images: list[dict[str, Any]] = dataclasses.field(repr=False)


def evaluate(
    data: PathName,
    model: Model | None = None,
    *,
    predictions: PathName | None = None,
    protocol: str = "rgb",
    csv: PathName | None = None,
    overwrite: bool = False,
) -> Evaluation:
    """Scores a model (by default the bundled one) or a folder of predictions against the clear pictures."""
    if protocol not in PROTOCOLS:
        raise JaxhazeError(f"unknown protocol {protocol!r}; choose from {', '.join(PROTOCOLS)}")
    if model and predictions:
        raise JaxhazeError("give a model or predictions, not both")
    if csv:
        refuse_existing(Path(csv), overwrite)
    pairs = [record for record in open_data(data) if record.paired]
    if not pairs:
        raise JaxhazeError(f"{data} has no hazy pictures; `jaxhaze synthesize` makes them from depth")
    predict = _from_files(Path(predictions), pairs) if predictions else _from_model(model or load())

    rows = []
    for pair in tqdm(pairs, unit="image", leave=False, disable=None):
        arrays = pair.read()
        result, truth = (convert(x, np.uint8) for x in (predict(pair, arrays["hazy"]), arrays["clear"]))
        try:
            rows.append({"name": pair.name, **score(result, truth, protocol), "protocol": protocol})
        except JaxhazeError as error:
            raise JaxhazeError(f"{pair.name}: {error}") from None
    if csv:
        write_table(Path(csv), rows)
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
