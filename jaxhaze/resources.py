"""The memory and cores that this process may use, which in a container or a Slurm job are less than the machine's."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def cores() -> int:
    """Counts the cores that affinity, a container's quota and Slurm all allow."""
    import joblib

    count = joblib.cpu_count()
    return min(count, int(os.environ.get("SLURM_CPUS_PER_TASK", count)))


def tasks_on_this_node() -> int:
    """Counts the tasks of a Slurm job that share this machine's memory."""
    return int(os.environ.get("SLURM_NTASKS_PER_NODE", 1))


def free_memory() -> int:
    """Returns the bytes that are left under the tightest limit: the machine's, or that of a control group."""
    return max(0, min([psutil.virtual_memory().available, *_free_in_cgroups()]))


def _free_in_cgroups() -> Iterator[int]:
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers == "":  # version 2
            root, prefix = CGROUP_ROOT, ""
            limit, usage = "memory.max", "memory.current"
        elif controllers == "memory":  # version 1
            root, prefix = CGROUP_ROOT / "memory", "total_"
            limit, usage = "memory.limit_in_bytes", "memory.usage_in_bytes"
        else:
            continue
        # Slurm limits a group above the process's own, and a container sees its own as the root.
        group = Path(name.lstrip("/"))
        for folder in (root / path for path in (group, *group.parents)):
            with contextlib.suppress(OSError, ValueError):  # there is no such file, or the limit is "max"
                free = int((folder / limit).read_text()) - int((folder / usage).read_text())
                stat = dict(row.split() for row in (folder / "memory.stat").read_text().splitlines())
                # Cached files count as used, but give way.
                yield free + int(stat.get(f"{prefix}active_file", 0)) + int(stat.get(f"{prefix}inactive_file", 0))
