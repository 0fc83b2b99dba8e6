"""Training keeps within the memory and cores that it was given, and stops when it is told to."""

import functools
import signal
import socket
import time

import cloudpickle
import numpy as np
import pytest

from jaxhaze import resources
from jaxhaze.data import cache, workers
from jaxhaze.data.records import Record
from jaxhaze.data.sources import open_data
from jaxhaze.training.feeding import feeding

MIB = 2**20

SLURM_JOB = {
    "job/memory.max": 100 * MIB,
    "job/memory.current": 70 * MIB,
    "job/memory.stat": f"anon 1\nactive_file {4 * MIB}\ninactive_file {6 * MIB}\n",
    "job/task/memory.max": "max",
}
OLD_CONTAINER = {
    "memory/memory.limit_in_bytes": 100 * MIB,
    "memory/memory.usage_in_bytes": 70 * MIB,
    "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {10 * MIB}\n",
}


@pytest.mark.parametrize(
    ("groups", "files"), [("0::/job/task\n", SLURM_JOB), ("5:cpu:/\n4:memory:/docker/abc\n0::/\n", OLD_CONTAINER)]
)
def test_a_control_groups_limit_is_the_budget(tmp_path, monkeypatch, groups, files):
    for name, text in (files | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(text))
    monkeypatch.setattr(resources, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path)
    assert resources.free_memory() == 40 * MIB


def test_a_slurm_task_has_its_own_cores(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "10")
    assert workers.spare_cores() == 8


@pytest.mark.parametrize(("tasks", "kept"), [(1, 6), (2, 3)])
def test_workers_share_as_much_of_a_set_as_fits(monkeypatch, tasks, kept):
    decoded = []

    def read(index):
        decoded.append(index)
        return {"hazy": np.full(1024, index, np.uint8)}

    monkeypatch.setattr(resources, "free_memory", lambda: 6 * 1024 / cache.SHARE)
    monkeypatch.setenv("SLURM_NTASKS_PER_NODE", str(tasks))
    with cache.for_workers([Record(str(i), str(i), "hazy", functools.partial(read, i)) for i in range(10)]) as records:
        decoded.clear()
        assert [int(record.read()["hazy"][0]) for record in records] == list(range(10))
    assert decoded == list(range(kept, 10))


class Lazy:
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return np.full((128, 128, 3), index, np.uint8), np.zeros((128, 128, 3), np.uint8)


@pytest.mark.parametrize(("in_memory", "free", "count"), [(True, 16 * MIB, 2), (True, MIB, 0), (False, MIB, 2)])
def test_no_worker_gets_a_copy_of_a_sequence_in_memory(monkeypatch, in_memory, free, count):
    monkeypatch.setattr(resources, "free_memory", lambda: free)
    monkeypatch.setattr(cache, "MOST_COPIED", MIB // 10)
    with feeding(open_data([Lazy()[i] for i in range(8)] if in_memory else Lazy()), 2) as feed:
        assert feed.workers == count
        assert [int(record.read()["hazy"].max()) for record in feed.records] == list(range(8))
        assert not count or len(cloudpickle.dumps(feed.records)) < MIB // 10


@pytest.mark.slow
def test_sigterm_stops_a_host_that_waits_for_the_others(spawn, loopback, tmp_path):
    address = loopback()
    joining = ("--coordinator", address, "--hosts", 2, "--host", 0)
    host = spawn("-m", "jaxhaze", "train", "finetune", "--data", tmp_path, "--workdir", tmp_path / "run", *joining)
    while host.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", int(address.rpartition(":")[2]))) == 0:
                break
        time.sleep(0.2)
    host.terminate()
    assert host.wait(20) == -signal.SIGTERM


@pytest.mark.slow
def test_sigterm_stops_hosts_that_have_joined_but_not_begun(spawn, loopback, tmp_path):
    config = tmp_path / "slow.py"
    config.write_text("import time\nprint('preparing', flush=True)\ntime.sleep(600)\n")
    command = ("-m", "jaxhaze", "train", config, "--data", tmp_path, "--workdir", tmp_path / "run")
    address = loopback()
    hosts = [spawn(*command, "--coordinator", address, "--hosts", 2, "--host", host) for host in range(2)]
    for host in hosts:
        assert any("preparing" in line for line in host.stdout)
    for host in reversed(hosts):
        host.terminate()
        assert host.wait(20) == -signal.SIGTERM
