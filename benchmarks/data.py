"""The input pipeline, on a folder of clear pictures with depth. Run on an idle machine.

python benchmarks/data.py SCENES
"""

import os
import resource
import sys
import tempfile
import time
from pathlib import Path

from timing import photo, save

import jaxhaze
from jaxhaze.data import pipeline
from jaxhaze.data.cache import in_this_process
from jaxhaze.data.sources import open_data
from jaxhaze.data.sources.layouts import find_records
from jaxhaze.tasks.dehazing.examples import examples
from jaxhaze.training import presets


def peak_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def indexing(root: Path) -> None:
    """As many names as RESIDE OTS has."""
    for folder in ("clear", "hazy"):
        (root / folder).mkdir(parents=True)
    for scene in range(8572):
        clear = root / f"clear/{scene:04}.jpg"
        clear.write_bytes((root / "clear/0000.jpg").read_bytes()) if scene else save(clear, photo(32, 32))
        for haze in range(35):
            os.link(clear, root / f"hazy/{scene:04}_0.{80 + haze // 7}_0.{haze % 7 + 1}.jpg")
    start = time.perf_counter()
    records = find_records(root)
    print(f"Indexing {len(records)} pairs: {time.perf_counter() - start:.1f} s, {peak_gib():.2f} GiB")
    start = time.perf_counter()
    for record in records[:10_000]:
        record.check()
    print(f"Checking headers, one thread: {10_000 / (time.perf_counter() - start):.0f} pairs/s")


def throughput(scenes: str) -> None:
    """The host's part alone, once the records are decoded."""
    records = in_this_process(open_data(scenes))
    for record in records:
        record.read()
    for preset in ("ipudn", "ipudn_lite"):
        config = presets.resolve(jaxhaze.get_config(preset))
        size = config.stages[config.recipe[0]].size
        batches, start = pipeline.batches(examples(records, config.data, size, 0), 0, 100, 32, 1), time.process_time()
        count = sum(len(batch["crop"]) for batch in batches)
        print(f"{preset}: {count / (time.process_time() - start):.0f} crops of {size}×{size} a second of CPU time")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        indexing(Path(scratch, "names"))
    throughput(sys.argv[1])
