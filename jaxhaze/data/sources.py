"""Opening whatever `--data` names, and checking it before any work starts."""

import itertools
import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm.auto import tqdm

from jaxhaze.data.layouts import find_records
from jaxhaze.data.light_fields import find_light_fields, holds_light_fields
from jaxhaze.data.records import Record
from jaxhaze.errors import JaxhazeError, describe, listing
from jaxhaze.media.files import PathName, is_remote

logger = logging.getLogger(__name__)


def open_data(source: PathName, disparity: bool = False) -> list[Record]:
    """The records of a folder, of a prepared TFDS set's folder, or of `tfds:NAME`."""
    name = os.fspath(source)
    if name.startswith("tfds:") or is_remote(name) or os.path.exists(os.path.join(name, "dataset_info.json")):
        from jaxhaze.data.tfds_source import tfds_records

        records = tfds_records(name)
    else:
        find = find_light_fields if holds_light_fields(Path(name)) else find_records
        records = find(Path(name), disparity)
        _check(records)
    logger.info("Found %s in %s.", _summary(records), name)
    return records


def open_all(sources: PathName | Sequence[PathName]) -> list[list[Record]]:
    """The records of each source. No picture may come in twice, or it could be both trained on and held out."""
    names = [os.fspath(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    if not names:
        raise JaxhazeError("training needs at least one data set")
    for a, b in itertools.permutations(names, 2):
        if Path(a).resolve().is_relative_to(Path(b).resolve()):
            raise JaxhazeError(f"{b} holds {a} already; give each data set once")
    sets = [open_data(name) for name in names]
    if len({records[0].light_field for records in sets}) > 1:
        raise JaxhazeError("light fields and pictures for dehazing cannot be trained on together")
    return sets


def _check(records: Sequence[Record]) -> None:
    def problem(record: Record) -> str | None:
        try:
            record.check()
        except (JaxhazeError, OSError) as error:
            return describe(error)
        return None

    problems: dict[str, None] = {}
    bar = tqdm(desc="Checking files", total=len(records), delay=2, leave=False, disable=None)
    with ThreadPoolExecutor(8) as pool, bar:
        for start in range(0, len(records), 1024):
            chunk = records[start : start + 1024]
            problems |= dict.fromkeys(filter(None, pool.map(problem, chunk)))
            bar.update(len(chunk))
    if problems:
        raise JaxhazeError(listing(problems))


def _summary(records: Sequence[Record]) -> str:
    pairs = [record for record in records if record.paired and not record.fitted]
    scenes = [record for record in records if not record.paired]
    if records[0].light_field:
        return f"{len(records)} light fields ({len(pairs)} with focal stacks, {len(scenes)} with depth to render one)"
    parts = []
    if pairs:
        labelled = sum(bool(pair.labels) for pair in pairs)
        parts.append(f"{len(pairs)} pairs of {len({p.scene for p in pairs})} scenes ({labelled} with transmission)")
    if scenes:
        parts.append(f"{len(scenes)} clear pictures with depth ({sum(s.indoor for s in scenes)} indoor)")
    if photos := sum(record.fitted for record in records):
        parts.append(f"{photos} hazy photos with disparity, whose labels will be fitted")
    return " and ".join(parts)
