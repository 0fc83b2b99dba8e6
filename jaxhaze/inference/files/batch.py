"""Working through the jobs of a plan."""

import contextlib
import dataclasses
import functools
import itertools
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from jaxhaze.arrays import Pixels
from jaxhaze.data.split import natural_order
from jaxhaze.errors import JaxhazeError, describe, listing
from jaxhaze.inference.engines.engine import Result, one_ahead
from jaxhaze.inference.files.plan import FileJob
from jaxhaze.inference.files.video import dehaze_video
from jaxhaze.inference.look import Look
from jaxhaze.inference.model import Model
from jaxhaze.inference.pipeline import Pipeline
from jaxhaze.inference.smoothing import TemporalSmoother
from jaxhaze.media import xmp
from jaxhaze.media.atomic import atomically
from jaxhaze.media.formats import FORMATS
from jaxhaze.media.image import read_photo
from jaxhaze.media.image_writer import encode_photo
from jaxhaze.media.ledger import Ledger
from jaxhaze.media.photo import Photo, Saving
from jaxhaze.media.pixels import colour_and_alpha, to_stored
from jaxhaze.media.video_options import VideoOptions

logger = logging.getLogger(__name__)

TRANSMISSION, LIGHT, COMPARISON = "transmission.png", "light.json", "comparison.png"


def step_endings(step: int) -> tuple[str, str, str]:
    """The endings of the files that hold J, T and A at one step."""
    return f"step{step}.png", f"step{step}_{TRANSMISSION}", f"step{step}_{LIGHT}"


@dataclasses.dataclass
class Report:
    """What became of each input."""

    written: list[Path] = dataclasses.field(default_factory=list)
    #: Results that were there already.
    kept: list[Path] = dataclasses.field(default_factory=list)
    passed_over: list[Path] = dataclasses.field(default_factory=list)
    failed: dict[Path, str] = dataclasses.field(default_factory=dict)
    #: For a file that was kept but not made as asked now: how it was made, or None if it has been edited.
    made_otherwise: dict[Path, str | None] = dataclasses.field(default_factory=dict)
    #: For a result that lacks something of its source: the names of those things.
    left_out: dict[Path, list[str]] = dataclasses.field(default_factory=dict)


class Request(NamedTuple):
    model: Model
    look: Look
    saving: Saving
    video: VideoOptions
    sequence: bool
    save_haze: bool
    save_steps: bool
    overwrite: bool


@dataclasses.dataclass
class Batch:
    request: Request
    report: Report
    #: None if the output is a named file, and not a folder.
    ledger: Ledger | None
    #: What the ledger is to say of a photo (False) and of a video (True).
    settings: Mapping[bool, str]
    #: Each job, with the files that it has still to write.
    missing: dict[FileJob, list[Path]] = dataclasses.field(default_factory=dict)

    def run(self, outputs: Mapping[FileJob, list[Path]]) -> None:
        for job, paths in outputs.items():
            try:
                self.missing[job] = self._still_to_write(job, paths)
            except (JaxhazeError, OSError) as error:
                self._fail(job, error)
        count = sum(map(bool, self.missing.values()))
        with tqdm(total=count, unit="file", disable=None if count > 1 else True) as self._bar:
            self._photos()
            for job, paths in self.missing.items():
                if job.is_video and paths:
                    self._finish(job, functools.partial(self._video, job))

    def _still_to_write(self, job: FileJob, paths: list[Path]) -> list[Path]:
        """Leaves out what an earlier command made from this same source. Any other file in the way is an error."""
        if self.request.overwrite and job.target.exists():
            _name_leftovers(job, paths)
        if self.request.overwrite or not self.ledger:
            return paths
        existing = [path for path in paths if path.exists()]
        for path in existing:
            unchanged = self.ledger.result_at(path)
            entries = [unchanged] if unchanged else self.ledger.entries(path)
            if not entries or entries[0].source != self.ledger.hash_of(job.source):
                what = "was made from another picture" if entries else "exists and is not listed as a result"
                raise JaxhazeError(
                    f"{job.source} was not done, because {path} {what}; choose another folder, or pass --overwrite"
                )
            made = unchanged.settings if unchanged else None
            if path == job.target and made != self.settings[job.is_video]:
                self.report.made_otherwise[path] = made
        if existing == paths:
            self.report.kept.append(job.target)
        return [path for path in paths if path not in existing]

    def _photos(self) -> None:
        """Decodes one photo ahead of the model and encodes one behind it.

        The model runs in this thread, so that Ctrl-C stops it in the middle of a slow photo.
        """
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
            reads = ((job, pipeline, reader.submit(read_photo, job.source)) for job, pipeline in self._photo_jobs())
            behind: tuple[FileJob, Callable[[], list[str]]] | None = None
            for job, pipeline, reading in one_ahead(reads):
                try:
                    photo = reading.result()
                    result = self._dehaze(job, photo, pipeline)
                except (JaxhazeError, OSError) as error:
                    self._fail(job, error)
                    self._bar.update(bool(self.missing[job]))
                    continue
                if behind:
                    self._finish(*behind)
                behind = job, writer.submit(self._write, job, photo, result).result
            if behind:
                self._finish(*behind)

    def _photo_jobs(self) -> Iterator[tuple[FileJob, Pipeline]]:
        pipeline = Pipeline(self.request.model.engine, self.request.look)
        photos = [job for job in self.missing if not job.is_video]
        if not self.request.sequence:
            yield from ((job, pipeline) for job in photos if self.missing[job])
            return
        # A frame depends on those before it, so the ones that are done already go through again.
        photos.sort(key=lambda job: (job.source.parent, natural_order(job.source.name)))
        for _, group in itertools.groupby(photos, lambda job: job.source.parent):
            frames, steadied = list(group), dataclasses.replace(pipeline, smoother=TemporalSmoother())
            if any(self.missing[job] for job in frames):
                yield from ((job, steadied) for job in frames)

    def _dehaze(self, job: FileJob, photo: Photo, pipeline: Pipeline) -> Result:
        view: dict[str, Any] = dict(encoding=photo.encoding, wraps_around=xmp.wraps_around(photo.metadata.xmp))
        try:
            pixels = _computable(photo.pixels)
            if not self.request.save_steps:
                return pipeline(pixels, with_haze=self.request.save_haze, **view)
            # Each step is written as it comes, so memory does not grow with their number.
            for step, result in enumerate(pipeline.steps(pixels, **view)):
                image, transmission, light = step_endings(step)
                self._write_png(job, image, dataclasses.replace(photo, pixels=result.image))
                self._write_haze(job, transmission, light, result)
            return result
        except JaxhazeError as error:
            raise JaxhazeError(f"{job.source}: {error}") from None

    def _write(self, job: FileJob, photo: Photo, result: Result) -> list[str]:
        """Writes the result and the files beside it. Returns the names of what the result lacks of its source."""
        left_out = []
        if job.target in self.missing[job]:
            format = job.format or (
                FORMATS[job.target.suffix.lower()] if photo.format in ("raw", "heic") else photo.format
            )
            dehazed = dataclasses.replace(photo, pixels=result.image)
            with self._writing(job.target, job) as partial, partial.open("wb") as file:
                left_out = encode_photo(file, job.target, dehazed, format, self.request.saving)
        self._write_haze(job, TRANSMISSION, LIGHT, result)
        if job.beside(COMPARISON) in self.missing[job]:
            both = np.concatenate([_computable(photo.pixels), result.image], 1)
            picture = dataclasses.replace(photo, pixels=both, metadata=photo.metadata._replace(xmp=None))
            self._write_png(job, COMPARISON, picture)
        return left_out

    def _write_haze(self, job: FileJob, transmission_ending: str, light_ending: str, result: Result) -> None:
        if result.transmission is None or result.light is None:
            return
        self._write_png(job, transmission_ending, Photo(to_stored(result.transmission[..., None], np.uint16)))
        if (path := job.beside(light_ending)) in self.missing[job]:
            with self._writing(path, job) as partial:
                partial.write_text(json.dumps({"light": [round(float(x), 4) for x in result.light]}) + "\n")

    def _write_png(self, job: FileJob, ending: str, picture: Photo) -> None:
        if (path := job.beside(ending)) in self.missing[job]:
            with self._writing(path, job) as partial, partial.open("wb") as file:
                encode_photo(file, path, picture, "png", Saving(strip_metadata=True))

    def _video(self, job: FileJob) -> list[str]:
        request, left_out = self.request, []
        for path in self.missing[job]:
            with self._writing(path, job) as partial:
                names = dehaze_video(
                    job.source, partial, request.model, request.look, request.video, path != job.target
                )
            left_out += names * (path == job.target)
        return left_out

    @contextlib.contextmanager
    def _writing(self, path: Path, job: FileJob) -> Iterator[Path]:
        with atomically(path, [job.source], self.request.overwrite) as partial:
            yield partial
            if self.ledger:
                self.ledger.enter(path, partial, job.source, self.settings[job.is_video])

    def _finish(self, job: FileJob, work: Callable[[], list[str]]) -> None:
        try:
            if left_out := work():
                self.report.left_out[job.target] = left_out
                logger.warning("%s: left out %s.", job.target, "; ".join(left_out))
            if self.missing[job]:
                self.report.written.append(job.target)
        except (JaxhazeError, OSError) as error:
            self._fail(job, error)
        self._bar.update(bool(self.missing[job]))

    def _fail(self, job: FileJob, error: Exception) -> None:
        self.report.failed[job.source] = describe(error)
        logger.error("%s", describe(error))


def _name_leftovers(job: FileJob, paths: list[Path]) -> None:
    """Warns of maps, steps and comparisons that would seem to belong to the new result, but are from the old one."""
    beside = [job.beside(ending) for ending in (TRANSMISSION, LIGHT, COMPARISON)]
    steps = (job.beside(step_endings(step)[0]) for step in itertools.count())
    beside += itertools.takewhile(Path.exists, steps)
    if leftovers := [path for path in beside if path.exists() and path not in paths]:
        logger.warning("These are from an earlier %s, and are not renewed: %s", job.target.name, listing(leftovers, 4))


def _computable(pixels: Pixels) -> Pixels:
    if pixels.dtype.kind != "f":
        return pixels
    pixels = pixels.astype(np.float32, copy=False)
    if (alpha := colour_and_alpha(pixels)[1]) is not None:  # a map's gaps may hold anything
        pixels = np.where(alpha > 0, pixels, np.nan_to_num(pixels, posinf=0, neginf=0).clip(-1e6, 1e6))
    if not np.isfinite([pixels.min(), pixels.max()]).all():
        raise JaxhazeError("the image holds NaN or infinite values")
    return pixels
