"""Names for the array shapes that recur. Images are channels-last RGB in [0, 1]."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from jaxtyping import Array, Float, Shaped

Images: TypeAlias = Float[Array, "batch height width 3"]
Maps: TypeAlias = Float[Array, "batch height width 1"]
Features: TypeAlias = Float[Array, "batch _ _ _"]
Colours: TypeAlias = Float[Array, "batch 1 1 3"]
Scores: TypeAlias = Float[Array, " batch"]
Scalar: TypeAlias = Float[Array, ""]

#: One picture on the host, in the type that its file stores.
Pixels: TypeAlias = Shaped[np.ndarray, "_ _ _"]

ArrayT = TypeVar("ArrayT", Array, np.ndarray)

#: Nested dictionaries of arrays, as Flax and Optax use them.
Tree: TypeAlias = Any
