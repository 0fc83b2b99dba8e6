"""The last part of the input pipeline, which runs on the device: from what hosts send to what a model learns from."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from jaxhaze import physics
from jaxhaze.arrays import Tree
from jaxhaze.data import haze
from jaxhaze.data.augment import draw_grade
from jaxhaze.data.haze import camera, distance
from jaxhaze.data.haze.arrays import channels_first, channels_last
from jaxhaze.media.pixels import to_unit
from jaxhaze.resample import enlarge

#: The size at which smooth planes travel: a weather's, and a photo's light.
PLANES = (16, 16)

_PICTURES = ("hazy", "clear", "transmission", "light")


def packed(drawn: Tree) -> Float[np.ndarray, " numbers"]:
    """All that was drawn for one example, as one array to send."""
    return np.concatenate(jax.tree.leaves(drawn), axis=None, dtype=np.float32)


def rendered(batch: Mapping[str, Array]) -> dict[str, Array]:
    """Floats under `hazy` and `clear`, and under `transmission` and `light` if known.

    Scenes and photos share the entries `crop` and `map`, which keeps a mixed batch small.
    """
    pictures = {name: to_unit(batch[name]) for name in _PICTURES if name in batch}
    for kind, render in (("is_scene", _hazed), ("is_photo", _dehazed)):
        if kind in batch:
            # Without the barrier, XLA would compute each picture in the slow order in which it is to be stored.
            planes = lax.optimization_barrier(jax.vmap(render)(batch))
            made, chosen = jax.tree.map(jax.vmap(channels_last), planes), batch[kind][:, None, None, None]
            pictures = {name: jnp.where(chosen, made[name], x) for name, x in pictures.items()} or made
    if "grey" in batch:
        grey = batch["grey"][:, None, None, None]
        pictures = {name: jnp.where(grey, x.mean(-1, keepdims=True), x) for name, x in pictures.items()}
    return pictures


def _hazed(example: Mapping[str, Array]) -> dict[str, Array]:
    """A clear scene and its depth, under the weather drawn for it."""
    rng = np.random.default_rng(0)
    _, unpack = ravel_pytree((draw_grade(0, rng), haze.draw(haze.Atmosphere(), rng, PLANES)))
    grade, weather = unpack(example["weather"])
    scene, depth = (channels_first(to_unit(example[name])) for name in ("crop", "map"))
    if "sharpen" in example:
        depth = jnp.where(example["sharpen"], distance.sharpened(depth, scene), depth)
    for name in ("patchiness", "unevenness"):
        weather[name] = enlarge(weather[name][..., None], example["crop"][None], cubic=True)[..., 0]
    noise = jax.random.normal(jax.random.key(example["seed"]), scene.shape) if "seed" in example else 0
    return haze.render(camera.graded(scene, *grade), depth, weather, noise)


def _dehazed(example: Mapping[str, Array]) -> dict[str, Array]:
    """A real photo, and the clear picture that its fitted labels imply."""
    _, unpack = ravel_pytree(draw_grade(0, np.random.default_rng(0)))
    grade, photo = unpack(example["grade"]), to_unit(example["crop"])
    light = enlarge(example["fitted_light"][None], photo[None])[0]
    hazy, light = (camera.graded(channels_first(x), *grade) for x in (photo, light))
    # The batch's other kinds of example have zeros here.
    transmission = channels_first(to_unit(example["map"])).clip(1e-3)
    clear = physics.remove_haze(hazy, transmission, light).clip(0, 1)
    return {"hazy": hazy, "clear": clear, "transmission": transmission, "light": light}
