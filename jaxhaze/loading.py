"""From a name or a file to a model, and the bundled models as plain functions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxhaze import models
from jaxhaze.errors import JaxhazeError
from jaxhaze.inference.model import Model
from jaxhaze.media.files import PathName
from jaxhaze.tasks.saliency.model import SaliencyModel
from jaxhaze.weights.file import Weights, check_tensors, flatten, shapes_of, unflatten
from jaxhaze.weights.sources import DEFAULT, find_weights, weights_file

_KINDS: dict[str, type[Model | SaliencyModel]] = {"dehazing": Model, "saliency": SaliencyModel}


def load(weights: PathName = DEFAULT, **settings: Any) -> Model | SaliencyModel:
    """Loads a model. No code is ever run from a weights file, so a model of your own must be registered first.

    Args:
        weights: A bundled name, a weights file, a work directory, or `hf://owner/name` on huggingface.co.
        settings: Changes to the model's config that need no other weights, such as `steps`.

    >>> load("dark_channel", patch=7).config["patch"]
    7
    """
    path = weights_file(weights)
    model = from_weights(_reconfigured(find_weights(weights), settings))
    model.source = path.absolute() if path else None
    return model


def from_weights(weights: Weights, check_tiles: bool = True) -> Model | SaliencyModel:
    return _KINDS[models.as_network(models.build(weights.config)).task](weights, check_tiles=check_tiles)


def dehaze(image: Any, strength: float = 1.0, **options: Any) -> Any:
    """Dehazes with the default model. The result has the shape and type of `image`. See `Model.dehaze`.

    >>> dehaze(np.full((48, 64, 3), 200, np.uint8)).shape
    (48, 64, 3)
    """
    return Model.or_bundled(None).dehaze(image, strength, **options)


def saliency(image: Any, stack: Any) -> Float[np.ndarray, "height width"]:
    """The bundled model's probability that each pixel is salient. Without an `image`, one is composed from `stack`."""
    return SaliencyModel.or_bundled(None)(image, stack)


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
