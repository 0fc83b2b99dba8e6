"""Dehazing files and folders."""

import collections
import dataclasses
import functools
import json
import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from jaxhaze.errors import JaxhazeError, describe
from jaxhaze.inference import plan
from jaxhaze.inference.engine import Result
from jaxhaze.inference.loading import for_haze
from jaxhaze.inference.model import Model, check_strength
from jaxhaze.inference.plan import Job
from jaxhaze.media.files import PathName, atomically, refuse_existing
from jaxhaze.media.image import Photo, read_photo
from jaxhaze.media.image_writer import write_photo
from jaxhaze.media.pixels import convert

logger = logging.getLogger(__name__)

_TRANSMISSION, _LIGHT, _COMPARISON = "transmission.png", "light.json", "comparison.png"


@dataclasses.dataclass
class Report:
    """What became of each input."""

    written: list[Path] = dataclasses.field(default_factory=list)
    #: Results that were there already.
    kept: list[Path] = dataclasses.field(default_factory=list)
    passed_over: list[Path] = dataclasses.field(default_factory=list)
    failed: dict[Path, str] = dataclasses.field(default_factory=dict)


def dehaze_files(
    inputs: PathName | Sequence[PathName],
    output: PathName,
    model: Model | None = None,
    *,
    strength: float = 1.0,
    format: str | None = None,
    overwrite: bool = False,
    save_haze: bool = False,
    side_by_side: bool = False,
) -> Report:
    """Dehazes images, videos and folders of them. A bad file is logged and reported, and the rest go on.

    With more than one file, results that exist already are kept, so running again continues a job.
    """
    check_strength(strength)
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(path) for path in inputs]
    extras = [_TRANSMISSION, _LIGHT] * save_haze + [_COMPARISON] * side_by_side
    jobs, passed_over = plan.plan(paths, os.fspath(output), format, extras)
    report = Report(passed_over=passed_over)
    if paths == [jobs[0].source] and len(jobs) == 1:
        for path in plan.outputs(jobs[0], extras):
            refuse_existing(path, overwrite)
    missing = {job: [p for p in plan.outputs(job, extras) if overwrite or not p.is_file()] for job in jobs}
    report.kept = [job.target for job in jobs if not missing[job]]
    pending = {job: paths for job, paths in missing.items() if paths}
    if pending:
        _Batch(for_haze(model), strength, save_haze, pending, report).run()
    return report


@dataclasses.dataclass
class _Batch:
    model: Model
    strength: float
    save_haze: bool
    #: Each job, with the files that it is to write.
    jobs: dict[Job, list[Path]]
    report: Report

    def run(self) -> None:
        with tqdm(total=len(self.jobs), unit="file", disable=None if len(self.jobs) > 1 else True) as self._bar:
            self._photos([job for job in self.jobs if not job.is_video])
            for job in self.jobs:
                if job.is_video:
                    self._finish(job, functools.partial(self._video, job))

    def _photos(self, jobs: list[Job]) -> None:
        """Decodes one photo ahead of the model and encodes one behind it."""
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as worker, ThreadPoolExecutor(1) as writer:
            underway: collections.deque[tuple[Job, Future[None]]] = collections.deque()
            try:
                for job in jobs:
                    photo = reader.submit(read_photo, job.source)
                    result = worker.submit(self._dehaze, job, photo)
                    underway.append((job, writer.submit(self._write, job, photo, result)))
                    if len(underway) == 3:
                        oldest, written = underway.popleft()
                        self._finish(oldest, written.result)
                for job, written in underway:
                    self._finish(job, written.result)
            finally:
                for pool in (writer, worker, reader):
                    pool.shutdown(wait=False, cancel_futures=True)

    def _dehaze(self, job: Job, photo: Future[Photo]) -> Result:
        pixels = photo.result().pixels
        try:
            if self.save_haze:
                return self.model.analyse(pixels, self.strength)
            return Result(self.model.dehaze(pixels, self.strength))
        except JaxhazeError as error:
            raise JaxhazeError(f"{job.source}: {error}") from None

    def _write(self, job: Job, source: Future[Photo], dehazed: Future[Result]) -> None:
        photo, result, wanted = source.result(), dehazed.result(), self.jobs[job]
        if job.target in wanted:
            write_photo(job.target, Photo(result.image, job.format or photo.format, photo.metadata))
        if (path := job.beside(_TRANSMISSION)) in wanted and result.transmission is not None:
            write_photo(path, Photo(convert(result.transmission[..., None], np.uint16)))
        if (path := job.beside(_LIGHT)) in wanted and result.light is not None:
            with atomically(path) as partial:
                partial.write_text(json.dumps({"light": [round(float(x), 4) for x in result.light]}) + "\n")
        if (path := job.beside(_COMPARISON)) in wanted:
            profile = tuple(item for item in photo.metadata if item.name == "ICCProfile")
            write_photo(path, Photo(np.concatenate([photo.pixels, result.image], 1), metadata=profile))

    def _video(self, job: Job) -> None:
        from jaxhaze.inference.video import dehaze_video

        dehaze_video(job.source, job.target, self.model, self.strength)

    def _finish(self, job: Job, work: Callable[[], None]) -> None:
        try:
            work()
            self.report.written.append(job.target)
        except (JaxhazeError, OSError) as error:
            self.report.failed[job.source] = describe(error)
            logger.error("%s", describe(error))
        self._bar.update()
