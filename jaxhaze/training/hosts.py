"""Several hosts in one run. The first is the leader: it alone writes, and it decides what all must agree on."""

import contextlib
import ipaddress
import json
import secrets
import signal
import time
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
from etils import epath
from jax.experimental import multihost_utils

from jaxhaze.arrays import Tree
from jaxhaze.errors import JaxhazeError

#: How many seconds a network file system may take to show one host what another wrote.
PATIENCE = 60.0


def join_cluster() -> None:
    """Finds the other hosts from a TPU pod's or Slurm's environment, which may query a metadata server."""
    try:
        _initialize()
    except ValueError as error:
        raise JaxhazeError(f"found no cluster to join; give --coordinator, --hosts and --host ({error})") from None


def join_hosts(coordinator: str, hosts: int, host: int) -> None:
    """Joins the run whose first host listens at `coordinator`, which is ADDRESS:PORT."""
    address, _, port = coordinator.rpartition(":")
    if not (address and port.isdigit() and 0 <= host < hosts):
        raise JaxhazeError("--coordinator takes ADDRESS:PORT, and --host counts from 0 to one less than --hosts")
    # By default the coordinator listens on every interface.
    bound = coordinator if _is_loopback(address) else None
    _initialize(coordinator, hosts, host, cluster_detection_method="deactivate", coordinator_bind_address=bound)


def is_leader() -> bool:
    return jax.process_index() == 0


def from_leader(tree: Tree) -> Tree:
    """The leader's arrays. The other hosts give any of the same shapes and types."""
    if jax.process_count() == 1:
        return tree
    shared = multihost_utils.broadcast_one_to_all(tree)
    return jax.tree.map(lambda mine, theirs: np.asarray(theirs, np.asarray(mine).dtype), tree, shared)


def from_all(values: np.ndarray) -> np.ndarray:
    """Every host's values, stacked."""
    return multihost_utils.process_allgather(values) if jax.process_count() > 1 else values[None]


@contextlib.contextmanager
def together() -> Iterator[None]:
    """If the block refuses the run on any host, every host stops, instead of waiting for that one."""
    try:
        yield
    except (JaxhazeError, OSError):
        from_all(np.array(True))
        raise
    if from_all(np.array(False)).any():
        raise JaxhazeError("another host refused this run; its output says why")


def require_shared(folder: epath.Path) -> None:
    if jax.process_count() == 1:
        return
    token = folder / f".shared-{int(from_leader(np.int32(secrets.randbits(31))))}"
    with together():
        if is_leader():
            token.write_text("")
    deadline = time.monotonic() + (PATIENCE if folder.exists() else PATIENCE / 6)
    while not token.exists() and time.monotonic() < deadline:
        time.sleep(0.2)
    blind = np.flatnonzero(from_all(np.array(not token.exists())))
    if is_leader():
        token.unlink()
    if blind.size:
        raise JaxhazeError(f"host {blind[0]} does not share {folder} with host 0; use a shared file system or a bucket")


def require_same(things: Mapping[str, object]) -> None:
    marks = from_all(np.array([zlib.crc32(json.dumps(x, sort_keys=True).encode()) for x in things.values()], np.uint32))
    if differing := [name for name, same in zip(things, (marks == marks[0]).all(0), strict=True) if not same]:
        raise JaxhazeError(f"the hosts were not given the same {' and '.join(differing)}")


def _initialize(*arguments: Any, **options: Any) -> None:
    """Joins the other hosts. SIGTERM ends the process at once, until the training loop has something to save."""
    # A handler in Python would not run while this host waits for the others.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    jax.distributed.initialize(*arguments, **options)
    # JAX has now put in a handler of its own, which only takes a note.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address.strip("[]")).is_loopback
    except ValueError:
        return address == "localhost"
