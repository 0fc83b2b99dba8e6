"""What every loaded model has, whatever its task."""

import threading
from pathlib import Path
from typing import Any, ClassVar, Self

import cachetools
import jax
import numpy as np

from jaxhaze import models
from jaxhaze.arrays import Tree
from jaxhaze.errors import JaxhazeError, listing
from jaxhaze.inference.engines.compiling import refuse_forked_process
from jaxhaze.media.files import PathName
from jaxhaze.weights.file import Weights, flatten, write_weights
from jaxhaze.weights.sources import find_weights, weights_file


class Loaded:
    #: The name of the bundled weights for the task, and what the task is.
    default: ClassVar[str]
    purpose: ClassVar[str]
    #: The weights file that it was loaded from.
    source: Path | None = None

    def __init__(self, weights: Weights, *, check_tiles: bool = True) -> None:
        refuse_forked_process()
        self.config = weights.config
        self.module = models.build(weights.config)
        self.network = models.as_network(self.module)
        self._variables = jax.device_put(weights.variables)

    @property
    def variables(self) -> Tree:
        return self._variables

    @variables.setter
    def variables(self, variables: Tree) -> None:
        self.update(variables)

    def __setattr__(self, name: str, value: Any) -> None:
        # What has been compiled would go on using the old one.
        if name in ("config", "module", "network") and name in vars(self):
            raise JaxhazeError(
                f"a model's {name} cannot be replaced; make another with Model(Weights(config, variables))"
            )
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """Pickles all but what is compiled, which is made again on first use."""
        state = {name: x for name, x in vars(self).items() if name not in ("engine", "_find")}
        return state | {"_variables": jax.device_get(self._variables)}

    @classmethod
    def or_bundled(cls, model: "Loaded | None") -> Self:
        """`model` if it is for this task, or the bundled one if it is None."""
        if model is None:
            return _bundled(cls)
        if not isinstance(model, cls):
            raise JaxhazeError(f"{model.config['name']} is made to {model.purpose}, and does not {cls.purpose}")
        return model

    def update(self, variables: Tree) -> None:
        """Takes other values for the same variables, and keeps what has been compiled."""
        ours, theirs = (
            {name: np.shape(x) for name, x in flatten(tree).items()} for tree in (self.variables, variables)
        )
        if misfits := sorted(name for name in ours.keys() | theirs.keys() if ours.get(name) != theirs.get(name)):
            raise JaxhazeError(f"these variables do not fit the model: {listing(misfits, 4)}")
        self._variables = jax.device_put(variables)

    def save(self, path: PathName, half: bool = False) -> None:
        """Writes a weights file. `half` rounds the kernels to 16 bits, which halves its size."""
        write_weights(Path(path), Weights(self.config, self.variables), half)


@cachetools.cached({}, condition=threading.Condition())
def _bundled(kind: type[Loaded]) -> Any:
    """Threads that come at once wait for one load."""
    model = kind(find_weights(kind.default))
    model.source = weights_file(kind.default)
    return model
