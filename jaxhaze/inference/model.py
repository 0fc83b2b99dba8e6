"""A loaded dehazer."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxhaze import models
from jaxhaze.arrays import Images
from jaxhaze.inference import inputs
from jaxhaze.inference.engine import Engine, Result
from jaxhaze.inference.look import Conversion, Look
from jaxhaze.inference.pipeline import Pipeline
from jaxhaze.inference.steady import Steadier
from jaxhaze.media.files import PathName
from jaxhaze.models.dehazer import Dehazed
from jaxhaze.weights.file import Weights, write_weights


class Model:
    """A Flax `module` with its `variables`, compiled on first use."""

    #: The weights file that it was loaded from.
    source: Path | None = None

    def __init__(self, weights: Weights) -> None:
        self.config = weights.config
        self.module = models.build(weights.config)
        self.variables = jax.device_put(weights.variables)
        if self.config["name"] == "ipudn":
            from jaxhaze.inference.stepwise import StepwiseEngine

            self.engine: Engine = StepwiseEngine(self.module, self.variables)
        else:
            self.engine = Engine(self.module, self.variables)

    def dehaze(self, image: Any, strength: float = 1.0, *, sequence: bool = False, **look: Any) -> Any:
        """Dehazes an array, a batch, a PIL image or a list of those, and returns the same kind.

        `look` takes `keep_brightness`, `keep_colours` and `light`. A `sequence` is steadied as video is.
        """
        pipeline = Pipeline(self.engine, Look(strength, **look), Steadier() if sequence else None)
        return inputs.map_pictures(lambda pixels: pipeline(pixels).image, image)

    __call__ = dehaze

    def analyse(self, image: Any, strength: float = 1.0, **look: Any) -> Result:
        """Dehazes one array, and also returns its transmission map and its mean light."""
        array = np.asarray(image)
        result = Pipeline(self.engine, Look(strength, **look))(inputs.one_picture(array), with_haze=True)
        return result._replace(image=result.image.reshape(array.shape).astype(array.dtype, copy=False))

    def apply(self, images: Float[Array, "..."], strength: float | Array = 1.0) -> Float[Array, "..."]:
        """A pure function of float RGB in [0, 1] with any leading axes, for `jit`, `vmap` and `grad`."""
        inputs.check_rgb(images)
        batch = jnp.reshape(images, (-1, *images.shape[-3:]))
        return Conversion(strength).to_stored(self.predict(batch).image, batch).reshape(images.shape)

    def predict(self, images: Images) -> Dehazed:
        """The module's own result for a batch: every step's image, transmission and light. Pure."""
        inputs.check_rgb(images)
        return self.module.apply(self.variables, jnp.asarray(images, jnp.float32))

    def save(self, path: PathName) -> None:
        write_weights(Path(path), Weights(self.config, self.variables))
