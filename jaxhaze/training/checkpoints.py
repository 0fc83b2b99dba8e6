"""Orbax checkpoints of host arrays, which carry no trace of the devices that made them. Only the leader uses them."""

import logging
import secrets
import textwrap
from collections.abc import Callable

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from jaxhaze.arrays import Tree
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.files import require_space
from jaxhaze.weights.file import check_tensors, checksum

logger = logging.getLogger(__name__)


class Checkpoints:
    """The two latest states of a run. A save that was cut short is never seen."""

    def __init__(self, folder: epath.Path) -> None:
        folder.mkdir(exist_ok=True)
        alone = ocp.options.MultiprocessingOptions(primary_host=0, active_processes={0})
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2,
            create=False,
            cleanup_tmp_directories=True,
            enable_async_checkpointing=False,
            multiprocessing_options=alone,
        )
        handler = ocp.StandardCheckpointHandler(multiprocessing_options=alone)
        self._manager = ocp.CheckpointManager(folder, options=options, item_handlers=handler)

    def save(self, step: int, state: Tree) -> None:
        arrays = _named(state)
        require_space(self._manager.directory, sum(x.nbytes for x in arrays.values()))
        try:
            self._manager.save(step, args=ocp.args.StandardSave(arrays), custom_metadata={"crc32": checksum(arrays)})
        except ValueError as error:  # TensorStore's, for every failure of the disk
            raise JaxhazeError(f"cannot save in {self._manager.directory} ({_briefly(error)})") from error

    def restore_latest(self, shapes_at: Callable[[int], Tree]) -> tuple[int, Tree]:
        """The step and state of the latest whole save, or 0 and None. Damaged ones after it are set aside."""
        damaged: dict[epath.Path, str] = {}
        for step in sorted(self._manager.all_steps(), reverse=True):
            try:
                state = self._restore(step, shapes_at(step))
            except Exception as error:  # damage shows as an error of any type
                damaged[self._manager.directory / str(step)] = _briefly(error)
                continue
            for folder, reason in damaged.items():
                logger.warning("%s is damaged (%s), so the run goes on from the save before.", folder, reason)
                folder.rename(folder.parent.with_name(f"damaged-{folder.name}-{secrets.token_hex(2)}"))
            self._manager.reload()
            return step, state
        for folder, reason in damaged.items():
            raise JaxhazeError(
                f"{folder} is damaged, and no earlier save is whole; remove them to start again ({reason})"
            )
        return 0, None

    def close(self) -> None:
        self._manager.close()

    def _restore(self, step: int, like: Tree) -> Tree:
        expected = _named(like)
        target = {name: np.zeros(leaf.shape, leaf.dtype) for name, leaf in expected.items()}
        arrays = self._manager.restore(step, args=ocp.args.StandardRestore(target))
        check_tensors(arrays, expected)
        # Format versions 1 and 2 have no checksum.
        if (self._manager.metadata(step).custom_metadata or {}).get("crc32") not in (None, checksum(arrays)):
            raise JaxhazeError("its checksum does not match")
        return jax.tree.unflatten(jax.tree.structure(like), [arrays[name] for name in expected])


def _briefly(error: Exception) -> str:
    return textwrap.shorten(str(error), 200)


def _named(state: Tree) -> dict[str, Tree]:
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator=":"): leaf for path, leaf in leaves}
