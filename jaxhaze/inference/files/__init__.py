"""Dehazing files and folders."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Sequence
from pathlib import Path

from jaxhaze.errors import JaxhazeError
from jaxhaze.inference.files import plan
from jaxhaze.inference.files.batch import COMPARISON, LIGHT, TRANSMISSION, Batch, Report, Request, step_endings
from jaxhaze.inference.look import Look
from jaxhaze.inference.model import Model
from jaxhaze.media.atomic import sole_writer, sweep
from jaxhaze.media.files import PathName, check_outputs
from jaxhaze.media.ledger import Ledger
from jaxhaze.media.photo import Saving
from jaxhaze.media.video_options import VideoOptions
from jaxhaze.weights.file import checksum, flatten


def dehaze_files(
    inputs: PathName | Sequence[PathName],
    output: PathName,
    model: Model | None = None,
    *,
    strength: float = 1.0,
    keep_brightness: bool = False,
    keep_colours: bool = False,
    light: Sequence[float] | None = None,
    sequence: bool = False,
    format: str | None = None,
    quality: int | None = None,
    codec: str | None = None,
    strip_metadata: bool = False,
    start: float = 0.0,
    end: float | None = None,
    overwrite: bool = False,
    save_haze: bool = False,
    save_steps: bool = False,
    side_by_side: bool = False,
) -> Report:
    """Dehazes images, videos and folders of them. A bad file is logged and reported, and the rest go on.

    With more than one file, results that exist already are kept, so running again continues a job.
    The keywords are the options of `jaxhaze dehaze`.

    Returns:
        A report with the lists `written`, `kept` and `passed_over`, and the dictionaries `failed`, `left_out` and
        `made_otherwise`, which give a reason for each path.
    """
    if quality is not None and quality not in range(1, 101):
        raise JaxhazeError(f"quality must be a whole number from 1 to 100, not {quality}")
    look = Look(
        float(strength),
        keep_brightness,
        keep_colours,
        None if light is None else tuple(round(float(x), 4) for x in light),
    )
    video = VideoOptions(codec, quality, strip_metadata, start, end)
    paths = [Path(inputs)] if isinstance(inputs, str | os.PathLike) else [Path(path) for path in inputs]
    model = Model.or_bundled(model)
    extras = _extras(model, save_haze, save_steps, side_by_side)
    ledger = Ledger()
    jobs, passed_over, into_folder = plan.plan(paths, os.fspath(output), format, codec, extras, ledger)
    outputs = {job: plan.outputs(job, extras) for job in jobs}
    is_one_file = paths == [jobs[0].source] and len(jobs) == 1

    request = Request(model, look, Saving(quality, strip_metadata), video, sequence, save_haze, save_steps, overwrite)
    settings = {is_video: _settings(request, is_video) for is_video in {job.is_video for job in jobs}}
    batch = Batch(request, Report(passed_over=passed_over), ledger if into_folder else None, settings)
    with contextlib.nullcontext() if is_one_file else sole_writer(Path(output)):
        sources = [model.source, *(job.source for job in jobs)]
        protected = itertools.chain(sources, plan.originals(paths, Path(output), ledger))
        # Of several files, those that are done already are kept, and are no error.
        check_outputs(itertools.chain(*outputs.values()), protected, overwrite or not is_one_file)
        for folder in {job.target.parent for job in jobs}:
            sweep(folder)
        batch.run(outputs)
    return batch.report


def _extras(model: Model, save_haze: bool, save_steps: bool, side_by_side: bool) -> list[str]:
    """The endings of the files that are to be written beside each result."""
    name = model.config["name"]
    extras = []
    if save_haze:
        if model.outline.transmission is None or model.outline.light is None:
            raise JaxhazeError(f"{name} estimates no transmission and light for --save-haze to write")
        extras += [TRANSMISSION, LIGHT]
    if save_steps:
        if len(model.outline.steps) < 2:
            raise JaxhazeError(f"{name} does not iterate, so there are no steps for --save-steps to write")
        for index, step in enumerate(model.outline.steps):
            image, transmission, light = step_endings(index)
            extras.append(image)
            if step.transmission is not None and step.light is not None:
                extras += [transmission, light]
    if side_by_side:
        extras.append(COMPARISON)
    return extras


def _settings(request: Request, is_video: bool) -> str:
    """All that a result depends on besides its source, in words."""
    model = request.model
    fingerprint = checksum({"config": repr(sorted(model.config.items())).encode()} | flatten(model.variables))
    options = dataclasses.asdict(request.look) | request.saving._asdict()
    options |= dataclasses.asdict(request.video) if is_video else {"sequence": request.sequence}
    chosen = [
        name if value is True else f"{name} {value}" for name, value in options.items() if value or name == "strength"
    ]
    return ", ".join([f"{model.config['name']} {fingerprint:08x}", *chosen]).replace("_", " ")
