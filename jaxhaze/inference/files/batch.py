"""Working through the jobs of a plan."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm.auto import tqdm

from jaxhaze.arrays import Pixels
from jaxhaze.data.split import natural_order
from jaxhaze.errors import JaxhazeError, describe
from jaxhaze.inference.engines.engine import Result
from jaxhaze.inference.files import ledger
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
from jaxhaze.media.photo import Photo, Saving
from jaxhaze.media.pixels import colour_and_alpha, to_stored
from jaxhaze.media.video_options import VideoOptions

logger = logging.getLogger(__name__)

TRANSMISSION, LIGHT, COMPARISON = "transmission.png", "light.json", "comparison.png"


@dataclasses.dataclass
class Report:
    """What became of each input."""

    written: list[Path] = dataclasses.field(default_factory=list)
    #: Results that were there already.
    kept: list[Path] = dataclasses.field(default_factory=list)
    passed_over: list[Path] = dataclasses.field(default_factory=list)
    failed: dict[Path, str] = dataclasses.field(default_factory=dict)
    #: For a file that was kept but not made as asked now: how it was made, or None if jaxhaze has no record of it.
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


@dataclasses.dataclass
class Batch:
    request: Request
    #: Each job, with the files that it has still to write.
    missing: Mapping[FileJob, list[Path]]
    report: Report
    #: What the ledger is to say of a photo (False) and of a video (True). None keeps no ledger.
    settings: Mapping[bool, str] | None

    def run(self) -> None:
        count = sum(map(bool, self.missing.values()))
        with tqdm(total=count, unit="file", disable=None if count > 1 else True) as self._bar:
            self._photos()
            for job, paths in self.missing.items():
                if job.is_video and paths:
                    self._finish(job, functools.partial(self._video, job))

    def _photos(self) -> None:
        """Decodes one photo ahead of the model and encodes one behind it."""
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as worker, ThreadPoolExecutor(1) as writer:
            underway: collections.deque[tuple[FileJob, Future[list[str]]]] = collections.deque()
            try:
                for job, pipeline in self._photo_jobs():
                    photo = reader.submit(read_photo, job.source)
                    result = worker.submit(self._dehaze, job, photo, pipeline)
                    underway.append((job, writer.submit(self._write, job, photo, result)))
                    if len(underway) == 3:
                        oldest, written = underway.popleft()
                        self._finish(oldest, written.result)
                for job, written in underway:
                    self._finish(job, written.result)
            finally:
                for pool in (writer, worker, reader):
                    pool.shutdown(wait=False, cancel_futures=True)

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

    def _dehaze(self, job: FileJob, source: Future[Photo], pipeline: Pipeline) -> Result:
        photo = source.result()
        try:
            return pipeline(
                _computable(photo.pixels),
                encoding=photo.encoding,
                wraps_around=xmp.wraps_around(photo.metadata.xmp),
                with_haze=self.request.save_haze,
            )
        except JaxhazeError as error:
            raise JaxhazeError(f"{job.source}: {error}") from None

    def _write(self, job: FileJob, source: Future[Photo], dehazed: Future[Result]) -> list[str]:
        photo, result, wanted, left_out = source.result(), dehazed.result(), self.missing[job], []

        def write(path: Path, picture: Photo, format: str, saving: Saving) -> list[str]:
            with self._writing(path, job) as partial, partial.open("wb") as file:
                return encode_photo(file, path, picture, format, saving)

        if job.target in wanted:
            format = job.format or (
                FORMATS[job.target.suffix.lower()] if photo.format in ("raw", "heic") else photo.format
            )
            left_out = write(job.target, dataclasses.replace(photo, pixels=result.image), format, self.request.saving)
        if (path := job.beside(TRANSMISSION)) in wanted and result.transmission is not None:
            write(path, Photo(to_stored(result.transmission[..., None], np.uint16)), "png", Saving())
        if (path := job.beside(LIGHT)) in wanted and result.light is not None:
            with self._writing(path, job) as partial:
                partial.write_text(json.dumps({"light": [round(float(x), 4) for x in result.light]}) + "\n")
        if (path := job.beside(COMPARISON)) in wanted:
            both = np.concatenate([_computable(photo.pixels), result.image], 1)
            picture = dataclasses.replace(photo, pixels=both, metadata=photo.metadata._replace(xmp=None))
            write(path, picture, "png", Saving(strip_metadata=True))
        return left_out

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
        with atomically(path, like=[job.source]) as partial:
            yield partial
            if self.settings:
                ledger.enter(path, partial.stat().st_size, self.settings[job.is_video])

    def _finish(self, job: FileJob, work: Callable[[], list[str]]) -> None:
        try:
            if left_out := work():
                self.report.left_out[job.target] = left_out
                logger.warning("%s: left out %s.", job.target, "; ".join(left_out))
            self.report.written += [job.target] * bool(self.missing[job])
        except (JaxhazeError, OSError) as error:
            self.report.failed[job.source] = describe(error)
            logger.error("%s", describe(error))
        self._bar.update(bool(self.missing[job]))


def _computable(pixels: Pixels) -> Pixels:
    if pixels.dtype.kind != "f":
        return pixels
    pixels = pixels.astype(np.float32, copy=False)
    if (alpha := colour_and_alpha(pixels)[1]) is not None:  # a map's gaps may hold anything
        pixels = np.where(alpha > 0, pixels, np.nan_to_num(pixels, posinf=0, neginf=0).clip(-1e6, 1e6))
    if not np.isfinite([pixels.min(), pixels.max()]).all():
        raise JaxhazeError("the image holds NaN or infinite values")
    return pixels
