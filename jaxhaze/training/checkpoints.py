"""Orbax checkpoints of host arrays, which carry no trace of the devices that made them."""

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from jaxhaze.arrays import Tree
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.files import require_space
from jaxhaze.training import hosts
from jaxhaze.weights.file import check_tensors


class Checkpoints:
    """The two latest states of a run. A save that was cut short is never seen."""

    def __init__(self, folder: epath.Path) -> None:
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, cleanup_tmp_directories=True, enable_async_checkpointing=False
        )
        self._manager = ocp.CheckpointManager(folder, options=options)

    @property
    def latest_step(self) -> int | None:
        return self._manager.latest_step()

    def save(self, step: int, state: Tree) -> None:
        arrays = {name: np.asarray(leaf) for name, leaf in _named(state).items()}
        with hosts.together():
            require_space(self._manager.directory, sum(x.nbytes for x in arrays.values()))
        try:
            self._manager.save(step, args=ocp.args.StandardSave(arrays))
        except ValueError as error:  # TensorStore's, for every failure of the disk
            raise JaxhazeError(f"cannot save in {self._manager.directory} ({str(error)[:200]})") from error

    def restore(self, step: int, like: Tree) -> Tree:
        expected = _named(like)
        try:
            target = {name: np.zeros(leaf.shape, leaf.dtype) for name, leaf in expected.items()}
            arrays = self._manager.restore(step, args=ocp.args.StandardRestore(target))
            check_tensors(arrays, expected)
        except Exception as error:
            folder, reason = self._manager.directory / str(step), " ".join(str(error).split())[:200]
            raise JaxhazeError(f"cannot read {folder}; remove it to go on from the save before ({reason})") from error
        return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in expected])

    def close(self) -> None:
        self._manager.close()


def _named(state: Tree) -> dict[str, Tree]:
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator=":"): leaf for path, leaf in leaves}
