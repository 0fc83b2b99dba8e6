"""Starting values from which a part learns faster than from random ones."""

import re
from collections.abc import Callable

import numpy as np

from jaxhaze.arrays import Tree
from jaxhaze.weights.file import flatten, unflatten


def pointwise(params: Tree) -> Tree:
    """Keeps only the centre of each kernel, so that what is learned on single pixels holds on whole pictures."""
    tensors = flatten(params)
    for name, kernel in tensors.items():
        if _is_kernel(name, kernel):
            rows, columns = kernel.shape[:2]
            centre = np.zeros(kernel.shape, np.float32)
            # The factor keeps the variance of the layer's output.
            centre[rows // 2, columns // 2] = np.sqrt(rows * columns) * kernel[rows // 2, columns // 2]
            tensors[name] = centre
    return unflatten(tensors)


def extremes(params: Tree) -> Tree:
    """Starts a chain of convolutions, norms and max pools as a search for each colour's brightest and darkest values.

    The first layer compares the colours with a spread of thresholds, the others pass their input on, and the last
    layer, which has at most three outputs, is zero.
    """
    tensors = flatten(params)
    for name, tensor in list(tensors.items()):
        layer = name.rpartition("/")[0]
        if re.search(r"norm[^/]*/bias$", name):
            tensors[name] = np.ones(tensor.shape, np.float32)  # so that the ReLU lets most values through
        if not _is_kernel(name, tensor):
            continue
        rows, columns, inputs, outputs = tensor.shape
        if outputs <= 3:
            tensors[name] = np.zeros(tensor.shape, np.float32)
            continue
        channels = np.arange(outputs)
        signs = np.ones(outputs)
        if inputs == 3:
            # With both signs, a group norm cannot subtract the picture's brightness.
            signs = np.where(channels % 2, -1, 1)
            thresholds = (channels * 0.618) % 1  # golden-ratio steps spread evenly over every group
            tensors[f"{layer}/bias"] = (-signs * thresholds).astype(np.float32)
        kernel = 0.1 * np.array(tensor)
        kernel[rows // 2, columns // 2, channels % inputs, channels] += signs
        tensors[name] = kernel
    return unflatten(tensors)


def _is_kernel(name: str, tensor: np.ndarray) -> bool:
    return name.endswith("kernel") and tensor.ndim == 4


STARTS: dict[str, Callable[[Tree], Tree]] = {"pointwise": pointwise, "extremes": extremes}
