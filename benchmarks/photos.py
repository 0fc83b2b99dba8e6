"""Speed, memory and steadiness of the bundled models. Run on an idle Linux machine."""

import functools
import itertools
import statistics
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np
from timing import EXAMPLE, command, median_seconds, photo, save

import jaxhaze
from jaxhaze.data.focus import render_stack
from jaxhaze.export import onnx


def textbook_dark_channel(rgb: np.ndarray) -> np.ndarray:
    """He et al. at full size: a 15 px patch, and a guided filter of radius 60 on grey."""
    image = rgb.astype(np.float32) / 255

    def dark(x: np.ndarray) -> np.ndarray:
        return cv2.erode(cv2.min(cv2.min(x[..., 0], x[..., 1]), x[..., 2]), np.ones((15, 15), np.uint8))

    def mean(x: np.ndarray) -> np.ndarray:
        return cv2.blur(x, (121, 121))

    haziness = dark(image).ravel()
    count = haziness.size // 1000
    light = image.reshape(-1, 3)[np.argpartition(haziness, -count)[-count:]].mean(0)
    rough, grey = 1 - 0.95 * dark(image / light), cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    mean_grey, mean_rough = mean(grey), mean(rough)
    slope = (mean(grey * rough) - mean_grey * mean_rough) / (mean(grey * grey) - mean_grey**2 + 1e-3)
    transmission = np.maximum(mean(slope) * grey + mean(mean_rough - slope * mean_grey), 0.1)
    return (((image - light) / transmission[..., None] + light).clip(0, 1) * 255 + 0.5).astype(np.uint8)


def frames() -> None:
    frame = photo(1920, 1080)
    ours, theirs = (median_seconds(lambda f=f: f(frame), 20) for f in (jaxhaze.dehaze, textbook_dark_channel))
    print(f"1080p: {ours * 1e3:.0f} ms; dark channel prior {theirs * 1e3:.0f} ms, {theirs / ours:.1f} times as long")


def runtimes(folder: Path) -> None:
    model = jaxhaze.load()
    jaxhaze.export_model(model, folder / "model.onnx", "onnx")
    runners = {"JAX": model.dehaze, "ONNX Runtime": onnx.reload(folder / "model.onnx")}
    for width, height in ((640, 480), (1920, 1080)):
        image = photo(width, height)[None].astype(np.float32) / 255
        for name, run in runners.items():
            print(f"{width}×{height} floats, {name}: {median_seconds(functools.partial(run, image), 10) * 1e3:.0f} ms")


def videos(folder: Path) -> None:
    scene = photo(1280, 853)
    for count in (60, 60, 300):  # the first fills the compilation cache
        writer = cv2.VideoWriter(str(folder / "in.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 30, (640, 360))
        for index in range(count):
            writer.write(scene[200:560, index : index + 640, ::-1].copy())
        writer.release()
        _, memory = command("dehaze", folder / "in.mp4", "-o", folder / "out.mp4", "--overwrite")
        print(f"{count} frames of 640×360: {memory:.2f} GiB")


def video_rates(folder: Path) -> None:
    """H.264 in and out. The difference between a long and a short clip leaves the start-up out."""
    for width, height, counts in ((1920, 1080, (10, 10, 100)), (3840, 2160, (5, 35))):
        scene, seconds = photo(width + 400, height), {}
        for count in counts:
            with av.open(str(folder / "in.mp4"), "w") as file:
                video = file.add_stream("libx264", 30, {"preset": "ultrafast"}, width=width, height=height)
                for index in range(count):
                    frame = np.ascontiguousarray(scene[:, 4 * index : 4 * index + width])
                    file.mux(video.encode(av.VideoFrame.from_ndarray(frame)))
                file.mux(video.encode())
            seconds[count], memory = command("dehaze", folder / "in.mp4", "-o", folder / "out.mp4", "--overwrite")
        rate = (counts[-1] - counts[0]) / (seconds[counts[-1]] - seconds[counts[0]])
        print(f"{width}×{height} video, file to file: {rate:.1f} frames a second, {memory:.2f} GiB")


def files(folder: Path) -> None:
    def report(name: str, repeats: int, *arguments: object) -> None:
        seconds, memory = zip(*(command(*arguments) for _ in range(repeats)), strict=True)
        print(f"{name}: {statistics.median(seconds):.2f} s, {max(memory):.2f} GiB")

    output = ("-o", folder / "out.jpg", "--overwrite")
    command("dehaze", EXAMPLE, *output)  # fills the compilation cache
    report("--help", 5, "--help")
    report("1 megapixel", 5, "dehaze", EXAMPLE, *output)
    for width, height in ((1900, 1264), (6000, 4000), (12248, 8164)):
        source = save(folder / "in.jpg", photo(width, height))
        report(f"{width * height / 1e6:.1f} megapixels", 3, "dehaze", source, *output)


def light_field(folder: Path) -> None:
    image, depth = photo(1080, 1080), np.linspace(1, 0, 1080)[:, None, None].repeat(1080, 1)
    (folder / "stack").mkdir()
    for index, picture in enumerate(render_stack(image, depth)):
        save(folder / f"stack/{index}.jpg", picture)
    paths = save(folder / "all.jpg", image), folder / "stack", folder / "mask.png"
    warm = median_seconds(lambda: jaxhaze.saliency_files(*paths, overwrite=True), 3)
    runs = [command("saliency", paths[0], "--stack", paths[1], "-o", paths[2], "--overwrite") for _ in range(3)]
    print(f"Saliency, 12×1080×1080: {warm:.2f} s; from a cold process {runs[-1][0]:.2f} s, {runs[-1][1]:.2f} GiB")


def previews() -> None:
    def shrunk(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image, (600, 400), interpolation=cv2.INTER_AREA)

    large = photo(3000, 2000)
    agreement = cv2.PSNR(shrunk(jaxhaze.dehaze(large)), jaxhaze.dehaze(shrunk(large)))
    print(f"Shrinking by 5 before or after: {agreement:.1f} dB")


def flicker() -> None:
    """The mean change, from frame to frame, in the local mean of the same part of the scene."""
    scene, rng, pan = photo(1280, 853), np.random.default_rng(0), 5
    clip = [scene[100:640, pan * i : pan * i + 960] + rng.normal(0, 5, (540, 960, 3)) for i in range(60)]
    clip = [frame.clip(0, 255).astype(np.uint8) for frame in clip]
    results = {"input": clip, "frame by frame": jaxhaze.dehaze(clip), "steadied": jaxhaze.dehaze(clip, sequence=True)}
    for name, video in results.items():
        changes = (a[:, pan:].astype(np.float32) - b[:, :-pan] for a, b in itertools.pairwise(video))
        print(f"Flicker, {name}: {np.mean([np.abs(cv2.blur(x, (61, 61))).mean() for x in changes]):.3f} levels")


if __name__ == "__main__":
    frames()
    with tempfile.TemporaryDirectory() as scratch:
        for benchmark in (files, runtimes, videos, video_rates, light_field):
            benchmark(Path(scratch))
    previews()
    flicker()
