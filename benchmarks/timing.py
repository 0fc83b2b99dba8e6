"""What the benchmarks share."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

EXAMPLE = Path(__file__).parents[1] / "docs" / "example.jpg"


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    """After one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def command(*arguments: object) -> tuple[float, float]:
    """Runs jaxhaze in a new process, and returns its seconds and peak GiB."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "jaxhaze", *map(str, arguments)], stdout=subprocess.DEVNULL)
    peak = 0
    # Not getrusage, whose figure for a child starts from its parent's.
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()
        peak = int(status[0]) if status else peak
        time.sleep(0.02)
    if process.returncode:
        raise SystemExit(f"jaxhaze {arguments[0]} failed")
    return time.perf_counter() - start, peak / 2**20


def photo(width: int, height: int) -> np.ndarray:
    """The example at any size, with a camera's noise so that it is as hard to compress as a real file."""
    enlarged = cv2.resize(
        cv2.imread(os.fspath(EXAMPLE), cv2.IMREAD_COLOR_RGB), (width, height), interpolation=cv2.INTER_CUBIC
    )
    return cv2.add(enlarged, np.random.default_rng(0).integers(0, 6, (height, width, 3), np.uint8))


def save(path: Path, rgb: np.ndarray) -> Path:
    cv2.imwrite(os.fspath(path), rgb[..., ::-1])
    return path
