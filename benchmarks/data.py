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
from jaxhaze.data.layouts import find_records
from jaxhaze.data.sources import open_data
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


def memory(root: Path) -> None:
    """Streams more pixels than the cache holds, then as many again twice."""
    settings = pipeline.DataSettings()
    picture = save(root / "picture.bmp", photo(4000, 3000))
    for folder in ("clear", "hazy"):
        (root / folder).mkdir()
        for index in range(90):
            os.link(picture, root / folder / f"{index}.bmp")
    stream = pipeline.examples(open_data(root), settings, 224, seed=0)
    for index, _ in enumerate(pipeline.batches(stream, 0, 90, 1, settings.threads), 1):
        if index % 30 == 0:
            print(f"After {index * 2 * 36e6 / 2**30:.0f} GiB of pictures: {peak_gib():.2f} GiB")


def throughput(scenes: str) -> None:
    config = presets.resolve(jaxhaze.get_config("ipudn_lite"))
    settings = config.data_for(config.stages["main"])
    stream = pipeline.examples(open_data(scenes), settings, 128, seed=0)
    for cache in ("cold", "warm"):
        start = time.perf_counter()
        count = sum(len(batch["scene"]) for batch in pipeline.batches(stream, 0, 200, 8, settings.threads))
        print(f"The host's part, one thread, {cache} cache: {count / (time.perf_counter() - start):.0f} images/s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        indexing(Path(scratch, "names"))
    with tempfile.TemporaryDirectory() as scratch:
        memory(Path(scratch))
    throughput(sys.argv[1])
