"""A loaded dehazer."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxhaze.arrays import Images, Tree
from jaxhaze.inference import inputs
from jaxhaze.inference.engines import engine_for
from jaxhaze.inference.engines.compiling import refuse_forked_process
from jaxhaze.inference.engines.engine import Engine, Result
from jaxhaze.inference.loaded import Loaded
from jaxhaze.inference.look import Conversion, Look
from jaxhaze.inference.pipeline import Pipeline
from jaxhaze.inference.smoothing import TemporalSmoother
from jaxhaze.media.checks import check_rgb, one_picture
from jaxhaze.models.dehazer import Dehazed
from jaxhaze.weights.file import Weights
from jaxhaze.weights.sources import DEFAULT


class Model(Loaded):
    """A dehazer that is ready to run. `jaxhaze.load` makes one, and so does `Model(Weights(config, variables))`.

    Attributes:
        module: The Linen module.
        variables: Its variables, as `module.apply` takes them. Others of the same shapes may be assigned.
        config: Its name and settings.
    """

    default, purpose = DEFAULT, "remove haze"

    def __init__(self, weights: Weights, *, check_tiles: bool = True) -> None:
        super().__init__(weights)
        self._check_tiles = check_tiles
        self.engine = engine_for(self.network, self.variables, check_tiles)

    @functools.cached_property
    def engine(self) -> Engine:
        """What runs the model on a picture. A model that has been unpickled makes it on first use."""
        refuse_forked_process()
        return engine_for(self.network, self.variables, self._check_tiles)

    def update(self, variables: Tree) -> None:
        super().update(variables)
        self.engine.variables = self.variables

    def dehaze(self, image: Any, strength: float = 1.0, *, sequence: bool = False, **look: Any) -> Any:
        """Dehazes an array, a batch, a PIL image or a list of those, and returns the same kind.

        Args:
            image: H×W, H×W×C or N×H×W×C with 1 to 4 channels, in uint8, uint16 or floats in [0, 1].
            strength: From 0, which changes nothing, to 2.
            sequence: Whether the pictures are the frames of a video, whose haze is then smoothed over time.
            look: `keep_brightness`, `keep_colours` and `light`, as the command has them.
        """
        pipeline = Pipeline(self.engine, Look(strength, **look), TemporalSmoother() if sequence else None)
        return inputs.map_pictures(lambda pixels: pipeline(pixels).image, image)

    __call__ = dehaze

    def analyse(self, image: Any, strength: float = 1.0, **look: Any) -> Result:
        """Dehazes one array or PIL image into an array, and also returns its transmission map and its mean light."""
        array = inputs.as_array(image)
        result = Pipeline(self.engine, Look(strength, **look))(one_picture(array), with_haze=True)
        return result._replace(image=inputs.shaped_like(array, result.image))

    def steps(self, image: Any, strength: float = 1.0, **look: Any) -> Iterator[Result]:
        """Yields what `analyse` would return after each step of an iterative model, the first estimates first."""
        array = inputs.as_array(image)
        for result in Pipeline(self.engine, Look(strength, **look)).steps(one_picture(array)):
            yield result._replace(image=inputs.shaped_like(array, result.image))

    def apply(self, images: Float[Array, "..."], strength: float | Array = 1.0) -> Float[Array, "..."]:
        """A pure function of float RGB in [0, 1] with any leading axes, for `jit`, `vmap` and `grad`."""
        refuse_forked_process()
        check_rgb(images)
        batch = jnp.reshape(images, (-1, *images.shape[-3:]))
        return Conversion(strength).to_stored(self.predict(batch).image, batch).reshape(images.shape)

    def predict(self, images: Images) -> Dehazed:
        """The module's own result for a batch: every step's image, transmission and light. Pure."""
        refuse_forked_process()
        check_rgb(images)
        with jax.default_matmul_precision("highest"):
            return self.network.apply(self.variables, jnp.asarray(images, jnp.float32))

    @property
    def outline(self) -> Dehazed:
        """The shapes of what `predict` returns, found without computing it."""
        return self.engine.outline
