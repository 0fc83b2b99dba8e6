"""Which file becomes which, settled before anything is written."""

import collections
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from jaxhaze.errors import JaxhazeError
from jaxhaze.media.files import VIDEO_SUFFIXES, files_in, visible_files
from jaxhaze.media.formats import ENDINGS, FORMATS, RAW_SUFFIXES
from jaxhaze.media.ledger import Ledger

# Raw files cannot be written, and fewer programs open HEIC than JPEG, so by default their results are these.
_STAND_INS = dict.fromkeys(RAW_SUFFIXES, ".tif") | {
    suffix: ".jpg" for suffix, name in FORMATS.items() if name == "heic"
}

# The codecs that MP4 cannot hold.
_CONTAINERS = {"prores": ".mov", "dnxhd": ".mov", "ffv1": ".mkv", "vp8": ".mkv"}


class FileJob(NamedTuple):
    source: Path
    target: Path
    #: The image format to write. None keeps the one that the source really has.
    format: str | None

    @property
    def is_video(self) -> bool:
        return _is_video(self.source)

    def beside(self, ending: str) -> Path:
        path = self.target.with_name(f"{self.target.stem}_{ending}")
        return path.with_suffix(self.target.suffix) if self.is_video else path


class Plan(NamedTuple):
    jobs: list[FileJob]
    #: Files in the input folders that are neither images nor videos, or are earlier results.
    passed_over: list[Path]
    into_folder: bool


def plan(
    inputs: Sequence[Path], output: str, format: str | None, codec: str | None, extras: Sequence[str], ledger: Ledger
) -> Plan:
    """`extras` are the endings of the files written beside each picture."""
    suffix = f".{format.lower().lstrip('.')}" if format else None
    if suffix and suffix not in FORMATS:
        raise JaxhazeError(f"cannot write {format}; the formats are {ENDINGS}")
    for path in inputs:
        path.stat()
    out, one_file = Path(output), len(inputs) == 1 and not inputs[0].is_dir()
    known = out.suffix.lower() in FORMATS or _is_video(out)
    if out.is_dir() or output.endswith(("/", os.sep)) or not (known or (one_file and out.suffix)):
        if out.exists() and not out.is_dir():
            raise JaxhazeError(f"{out} is a file, but the results need a folder")
        result = _into_folder(inputs, out, suffix, _CONTAINERS.get(codec or ""), ledger)
    elif one_file:
        result = Plan([_into_file(inputs[0], out, suffix)], [], False)
    else:
        raise JaxhazeError(f"{out} names one file, but there is a folder or more than one input; give a folder")
    _refuse_clashes(result.jobs, extras)
    return result


def outputs(job: FileJob, extras: Sequence[str]) -> list[Path]:
    return [job.target, *(job.beside(end) for end in extras if not job.is_video or end.startswith("comparison"))]


def originals(inputs: Sequence[Path], output: Path, ledger: Ledger) -> Iterator[Path]:
    """The files in the input folders that are not results. That includes an output folder there, which is not read."""
    folders = [path for path in inputs if path.is_dir()]
    if any(output.resolve().is_relative_to(folder.resolve()) for folder in folders):
        folders.append(output)  # it may be hidden
    return (path for path in map(Path, files_in(folders)) if not ledger.result_at(path))


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _into_file(source: Path, target: Path, suffix: str | None) -> FileJob:
    if _is_video(source):
        if not _is_video(target):
            raise JaxhazeError(f"{source} is a video, so {target} needs an extension such as .mp4")
        return FileJob(source, target, None)
    if target.suffix.lower() not in FORMATS:
        raise JaxhazeError(f"cannot write {target}; the formats are {ENDINGS}, and a folder ends in /")
    if suffix and FORMATS[suffix] != FORMATS[target.suffix.lower()]:
        raise JaxhazeError(f"--format {suffix[1:]} disagrees with the name {target}")
    return FileJob(source, target, FORMATS[target.suffix.lower()])


def _into_folder(
    inputs: Iterable[Path], out: Path, suffix: str | None, video_suffix: str | None, ledger: Ledger
) -> Plan:
    names: dict[Path, Path] = {}
    passed_over = []
    roots = list({path.resolve(): path for path in inputs}.values())
    for root in roots:
        if not root.is_dir():
            names[root] = Path(root.name)
            continue
        prefix = Path(root.resolve().name if len(roots) > 1 else "")
        files = list(map(Path, visible_files(root, skip=out)))
        media = {path for path in files if path.suffix.lower() in (*FORMATS, *RAW_SUFFIXES, *VIDEO_SUFFIXES)}
        # Earlier results are not more input, unless they are all that was given.
        wanted_files = {path for path in media if not (path.is_file() and ledger.result_at(path))} or media
        for path in files:
            if path in wanted_files:
                names[path] = prefix / path.relative_to(root)
            else:
                passed_over.append(path)
    if not names:
        raise JaxhazeError(f"found no images or videos in {', '.join(map(str, roots))}")

    def renamed(name: Path) -> Path:
        ending = video_suffix if _is_video(name) else suffix or _STAND_INS.get(name.suffix.lower())
        return name.with_suffix(ending) if ending and ending != name.suffix.lower() else name

    wanted = collections.Counter(str(renamed(name)).casefold() for name in names.values())
    jobs = []
    for source, name in names.items():
        target = renamed(name)
        if wanted[str(target).casefold()] > 1 and target != name:
            target = target.with_stem(f"{name.stem}_{name.suffix[1:]}")
        jobs.append(
            FileJob(source, out / target, FORMATS.get(target.suffix.lower()) if suffix or target != name else None)
        )
    return Plan(jobs, passed_over, True)


def _refuse_clashes(jobs: Sequence[FileJob], extras: Sequence[str]) -> None:
    claimed: dict[str, Path] = {}
    for job in jobs:
        for path in outputs(job, extras):
            # Without regard to case, as on most memory cards and laptops.
            first = claimed.setdefault(str(path).casefold(), job.source)
            if first != job.source:
                raise JaxhazeError(f"{first} and {job.source} would both be written to {path}; run them separately")
