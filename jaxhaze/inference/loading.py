"""From a name or a file to a model, and the bundled models as plain functions."""

import threading
from collections.abc import Mapping
from typing import Any

import cachetools
import numpy as np
from jaxtyping import Float

from jaxhaze import models
from jaxhaze.errors import JaxhazeError
from jaxhaze.inference.model import Model
from jaxhaze.inference.saliency import SaliencyModel
from jaxhaze.media.files import PathName
from jaxhaze.weights.file import Weights, check_tensors, flatten, shapes_of, unflatten
from jaxhaze.weights.sources import DEFAULT, DEFAULT_SALIENCY, find_weights, weights_file


def load(weights: PathName = DEFAULT, **settings: Any) -> Any:
    """Loads a bundled model by name, a weights file or a work directory, as a `Model` or a `SaliencyModel`.

    `settings` change fields of the model's config that need no other weights, such as `steps`.
    """
    found = _reconfigured(find_weights(weights), settings)
    model = SaliencyModel(found) if models.finds_saliency(found.config) else Model(found)
    model.source = path.absolute() if (path := weights_file(weights)) else None
    return model


def dehaze(image: Any, strength: float = 1.0, **options: Any) -> Any:
    """Dehazes with the bundled model. The result has the shape and type of `image`. See `Model.dehaze`.

    >>> dehaze(np.full((48, 64, 3), 200, np.uint8)).shape
    (48, 64, 3)
    """
    return _bundled(DEFAULT).dehaze(image, strength, **options)


def saliency(image: Any, stack: Any) -> Float[np.ndarray, "height width"]:
    """The bundled model's probability that each pixel is salient. Without an `image`, one is composed."""
    return _bundled(DEFAULT_SALIENCY)(image, stack)


def for_haze(model: Model | SaliencyModel | None) -> Model:
    """`model`, or the bundled dehazer."""
    if isinstance(model, SaliencyModel):
        raise JaxhazeError(f"{model.config['name']} finds salient objects in light fields, and does not remove haze")
    return model or _bundled(DEFAULT)


def for_saliency(model: Model | SaliencyModel | None) -> SaliencyModel:
    """`model`, or the bundled saliency model."""
    if isinstance(model, Model):
        raise JaxhazeError(f"{model.config['name']} removes haze, and does not find salient objects in light fields")
    return model or _bundled(DEFAULT_SALIENCY)


@cachetools.cached({}, condition=threading.Condition())
def _bundled(name: str) -> Any:
    """Threads that come at once wait for one load."""
    return load(name)


def _reconfigured(weights: Weights, settings: Mapping[str, Any]) -> Weights:
    if not settings:
        return weights
    config = models.complete({**weights.config, **settings})
    needed = flatten(shapes_of(config))
    kept = {name: x for name, x in flatten(weights.variables).items() if name in needed}
    try:
        check_tensors(kept, needed)
    except JaxhazeError:
        raise JaxhazeError(f"these weights do not fit a model with {', '.join(settings)} changed") from None
    return Weights(config, unflatten(kept))
