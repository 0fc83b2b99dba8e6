"""Several hosts in one run."""

import contextlib
import ipaddress
from collections.abc import Iterator

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxhaze.errors import JaxhazeError


def join_cluster() -> None:
    """Finds the other hosts from a TPU pod's or Slurm's environment, which may query a metadata server."""
    try:
        jax.distributed.initialize()
    except ValueError as error:
        raise JaxhazeError(f"found no cluster to join; give --coordinator, --hosts and --host ({error})") from None


def join_hosts(coordinator: str, hosts: int, host: int) -> None:
    """Joins the run whose first host listens at `coordinator`, which is ADDRESS:PORT."""
    address, _, port = coordinator.rpartition(":")
    if not (address and port.isdigit() and 0 <= host < hosts):
        raise JaxhazeError("--coordinator takes ADDRESS:PORT, and --host counts from 0 to one less than --hosts")
    # By default the coordinator listens on every interface.
    bound = coordinator if _is_loopback(address) else None
    jax.distributed.initialize(
        coordinator, hosts, host, cluster_detection_method="deactivate", coordinator_bind_address=bound
    )


@contextlib.contextmanager
def together() -> Iterator[None]:
    """If the block refuses the run on any host, every host stops, instead of waiting for that one."""
    try:
        yield
    except (JaxhazeError, OSError):
        _any_refused(True)
        raise
    if _any_refused(False):
        raise JaxhazeError("another host refused this run; its output says why")


def _any_refused(refused: bool) -> bool:
    return bool(multihost_utils.process_allgather(np.array(refused)).any()) if jax.process_count() > 1 else refused


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address.strip("[]")).is_loopback
    except ValueError:
        return address == "localhost"
