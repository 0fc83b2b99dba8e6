"""A loaded dehazer."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxhaze import models
from jaxhaze.arrays import Images
from jaxhaze.errors import JaxhazeError
from jaxhaze.inference import inputs
from jaxhaze.inference.engine import Engine, Result, as_stored
from jaxhaze.media.files import PathName
from jaxhaze.models.dehazer import Dehazed
from jaxhaze.weights.file import Weights, write_weights

MAX_STRENGTH = 2.0


class Model:
    """A Flax `module` with its `variables`, compiled on first use."""

    def __init__(self, weights: Weights) -> None:
        self.config = weights.config
        self.module = models.build(weights.config)
        self.variables = jax.device_put(weights.variables)
        if self.config["name"] == "ipudn":
            from jaxhaze.inference.stepwise import StepwiseEngine

            self.engine: Engine = StepwiseEngine(self.module, self.variables)
        else:
            self.engine = Engine(self.module, self.variables)

    def dehaze(self, image: Any, strength: float = 1.0) -> Any:
        """Dehazes an array, a batch, a PIL image or a list of those, and returns the same kind."""
        check_strength(strength)
        return inputs.map_pictures(lambda pixels: self._run(pixels, strength, False).image, image)

    __call__ = dehaze

    def analyse(self, image: Any, strength: float = 1.0) -> Result:
        """Dehazes one array, and also returns its transmission map and its mean light."""
        check_strength(strength)
        array = np.asarray(image)
        result = self._run(inputs.one_picture(array), strength, True)
        return result._replace(image=result.image.reshape(array.shape).astype(array.dtype, copy=False))

    def apply(self, images: Float[Array, "..."], strength: float | Array = 1.0) -> Float[Array, "..."]:
        """A pure function of float RGB in [0, 1] with any leading axes, for `jit`, `vmap` and `grad`."""
        inputs.check_rgb(images)
        batch = jnp.reshape(images, (-1, *images.shape[-3:]))
        return as_stored(self.predict(batch).image, batch, strength).reshape(images.shape)

    def predict(self, images: Images) -> Dehazed:
        """The module's own result for a batch: every step's image, transmission and light. Pure."""
        inputs.check_rgb(images)
        return self.module.apply(self.variables, jnp.asarray(images, jnp.float32))

    def save(self, path: PathName) -> None:
        write_weights(Path(path), Weights(self.config, self.variables))

    def _run(self, pixels: np.ndarray, strength: float, with_haze: bool) -> Result:
        estimate = self.engine.estimate(self.engine.small_copy(pixels))
        return self.engine.restore(pixels, estimate, float(strength), with_haze)


def check_strength(strength: float) -> None:
    if not 0 <= strength <= MAX_STRENGTH:
        raise JaxhazeError(f"strength must be from 0 to {MAX_STRENGTH:g}, not {strength}")
