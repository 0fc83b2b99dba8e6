"""Which file becomes which, settled before anything is written."""

import collections
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from jaxhaze.errors import JaxhazeError
from jaxhaze.media.files import VIDEO_SUFFIXES, visible_files
from jaxhaze.media.image import FORMATS


class Job(NamedTuple):
    source: Path
    target: Path
    #: The image format to write. None keeps the one that the source really has.
    format: str | None

    @property
    def is_video(self) -> bool:
        return _is_video(self.source)

    def beside(self, ending: str) -> Path:
        return self.target.with_name(f"{self.target.stem}_{ending}")


class Plan(NamedTuple):
    jobs: list[Job]
    #: Files in the input folders that are neither images nor videos.
    passed_over: list[Path]


def plan(inputs: Sequence[Path], output: str, format: str | None, extras: Sequence[str] = ()) -> Plan:
    """`extras` are the endings of the files written beside each picture."""
    suffix = f".{format.lower().lstrip('.')}" if format else None
    if suffix and suffix not in FORMATS:
        raise JaxhazeError(f"cannot write {format}; the formats are jpg, png, tif, webp and bmp")
    for path in inputs:
        path.stat()
    out, one_file = Path(output), len(inputs) == 1 and not inputs[0].is_dir()
    known = out.suffix.lower() in FORMATS or _is_video(out)
    if out.is_dir() or output.endswith(("/", os.sep)) or not (known or (one_file and out.suffix)):
        if out.exists() and not out.is_dir():
            raise JaxhazeError(f"{out} is a file, but the results need a folder")
        result = _into_folder(inputs, out, suffix)
    elif one_file:
        result = Plan([_into_file(inputs[0], out, suffix)], [])
    else:
        raise JaxhazeError(f"{out} names one file, but there is a folder or more than one input; give a folder")
    _refuse_clashes(result.jobs, extras)
    return result


def outputs(job: Job, extras: Sequence[str]) -> list[Path]:
    return [job.target] if job.is_video else [job.target, *map(job.beside, extras)]


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _into_file(source: Path, target: Path, suffix: str | None) -> Job:
    if _is_video(source):
        if not _is_video(target):
            raise JaxhazeError(f"{source} is a video, so {target} needs an extension such as .mp4")
        return Job(source, target, None)
    if target.suffix.lower() not in FORMATS:
        raise JaxhazeError(f"cannot write {target}; use .jpg, .png, .tif, .webp or .bmp, or end a folder with /")
    if suffix and FORMATS[suffix] != FORMATS[target.suffix.lower()]:
        raise JaxhazeError(f"--format {suffix[1:]} disagrees with the name {target}")
    return Job(source, target, FORMATS[target.suffix.lower()])


def _into_folder(inputs: Iterable[Path], out: Path, suffix: str | None) -> Plan:
    names: dict[Path, Path] = {}
    passed_over = []
    roots = list({path.resolve(): path for path in inputs}.values())
    for root in roots:
        if not root.is_dir():
            names[root] = Path(root.name)
            continue
        prefix = Path(root.resolve().name if len(roots) > 1 else "")
        # Earlier results inside the input folder are not more input.
        for path in map(Path, visible_files(root, skip=out)):
            if path.suffix.lower() in FORMATS or _is_video(path):
                names[path] = prefix / path.relative_to(root)
            else:
                passed_over.append(path)
    if not names:
        raise JaxhazeError(f"found no images or videos in {', '.join(map(str, roots))}")

    def renamed(name: Path) -> Path:
        return name.with_suffix(suffix) if suffix and not _is_video(name) else name

    wanted = collections.Counter(str(renamed(name)).casefold() for name in names.values())
    jobs = []
    for source, name in names.items():
        target = renamed(name)
        if wanted[str(target).casefold()] > 1 and target != name:
            target = target.with_stem(f"{name.stem}_{name.suffix[1:]}")
        jobs.append(Job(source, out / target, FORMATS[suffix] if suffix else None))
    return Plan(jobs, passed_over)


def _refuse_clashes(jobs: Sequence[Job], extras: Sequence[str]) -> None:
    sources = {job.source.resolve() for job in jobs}
    identities = {_identity(job.source) for job in jobs} - {None}
    claimed: dict[str, Path] = {}
    for job in jobs:
        for path in outputs(job, extras):
            if path.resolve() in sources or _identity(path) in identities:
                raise JaxhazeError(f"{path} is one of the inputs, which are never overwritten; choose another output")
            # Without regard to case, as on most memory cards and laptops.
            first = claimed.setdefault(str(path).casefold(), job.source)
            if first != job.source:
                raise JaxhazeError(f"{first} and {job.source} would both be written to {path}; run them separately")


def _identity(path: Path) -> tuple[int, int] | None:
    if not os.path.exists(path):
        return None
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else None
