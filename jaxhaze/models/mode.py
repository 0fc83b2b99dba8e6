"""How a model is run."""

from typing import NamedTuple


class Mode(NamedTuple):
    """How a model is run, as opposed to what it is. The default is inference."""

    #: The top-level parts that use batch statistics and dropout.
    training: tuple[str, ...] = ()
    #: The mapped axis over which the batch is spread.
    axis: str | None = None
    #: The type that networks compute in. Weights, physics and results stay in float32.
    dtype: str = "float32"
    #: Whether a loop recomputes its activations for the gradient, to save memory.
    remat: bool = False
    #: False lets a model leave out all but its last step, which is quicker to trace.
    every_step: bool = True


INFERENCE = Mode()
