"""Matching another tool's output files to the pictures of data sets."""

import collections
import filecmp
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from jaxhaze.data.records import Record
from jaxhaze.data.sources.naming import classify, endings_give_a_role, source_stems
from jaxhaze.errors import JaxhazeError, listing
from jaxhaze.media.files import visible_files
from jaxhaze.media.formats import FORMATS
from jaxhaze.media.ledger import Ledger

#: A set's name, and one of its records.
Picture = tuple[str, Record]


def find_predictions(folder: Path, sets: Mapping[str, Sequence[Record]]) -> dict[Picture, Path]:
    """Finds one file for each picture. It is named after the picture, as a hazy picture is named after its truth."""
    found, elsewhere = collections.defaultdict(list), collections.defaultdict(list)
    for path, namesakes in _named_files(folder, sets):
        subfolders = {name.lower() for name in path.relative_to(folder).parent.parts}
        # Any other subfolder may be for another set, or hold copies of the truths.
        meant = [picture for picture in namesakes if subfolders <= _folders_of(picture)]
        if len(meant) > 1:
            meant = [picture for picture in meant if _own_subfolders(picture) <= subfolders] or meant
        if len(meant) > 1:
            raise JaxhazeError(
                f"{path} could be for more than one set or picture; put it in a subfolder named like its picture's"
            )
        for picture in namesakes:
            if picture not in meant:
                elsewhere[picture].append(path.parent)
            elif not (subfolders and _is_copy_of_input(path, picture)):
                found[picture].append(path)

    if ambiguous := [" or ".join(map(str, paths)) for paths in found.values() if len(paths) > 1]:
        raise JaxhazeError(f"cannot tell which prediction is meant: {listing(ambiguous, 4)}")
    if missing := [(name, record) for name in sets for record in sets[name] if (name, record) not in found]:
        others = dict.fromkeys(other for picture in missing for other in elsewhere[picture])
        advice = f"; if they are in {listing(others, 4)}, give that folder itself" if others else ""
        raise JaxhazeError(f"{folder} has no prediction for {listing(record.name for _, record in missing)}{advice}")
    predictions = {picture: paths[0] for picture, paths in found.items()}
    _refuse_stale(predictions)
    return predictions


def _refuse_stale(predictions: Mapping[Picture, Path]) -> None:
    """Refuses results that `dehaze` made from other files than the set's, such as an earlier version of it."""
    ledger = Ledger()
    for (_, record), path in predictions.items():
        entry = ledger.result_at(path)
        if entry and record.files and ledger.hash_of(Path(record.files[0])) not in (entry.source, entry.result):
            raise JaxhazeError(f"{path} was made from another file than {record.files[0]}; dehaze this set again")


def _named_files(folder: Path, sets: Mapping[str, Sequence[Record]]) -> Iterator[tuple[Path, list[Picture]]]:
    """Yields each file that could be a result, and the pictures that it is named after."""
    by_stem = collections.defaultdict(list)
    for set_name, records in sets.items():
        for record in records:
            by_stem[classify("", record.name.rpartition("/")[2])[1].stem].append((set_name, record))
    for path in map(Path, visible_files(folder)):
        if path.suffix.lower() not in FORMATS:
            continue
        name = path.stem.lower()
        stem = next((stem for stem in source_stems(name) if stem in by_stem), None)
        if stem is None:
            continue
        # Tools write the input, the truth and maps beside their results, as in 01_gt.png and 01_transmission.png.
        own_name = by_stem[stem][0][1].name.rpartition("/")[2].lower()
        endings = name.removeprefix(own_name if name.startswith(own_name) else stem)
        if not endings_give_a_role(endings) and not endings.endswith("_comparison"):
            yield path, by_stem[stem]


def _own_subfolders(picture: Picture) -> set[str]:
    return set(picture[1].name.lower().split("/")[:-1])


def _folders_of(picture: Picture) -> set[str]:
    """Returns the names of the folders that a picture lies in, in lower case."""
    set_name, record = picture
    names = {*Path(set_name.lower()).parts, *_own_subfolders(picture)}
    if record.files and record.task == "dehazing":  # the first file is the hazy picture
        names.update(Path(os.path.abspath(record.files[0]).lower()).parent.parts)
    return names


def _is_copy_of_input(path: Path, picture: Picture) -> bool:
    """A subfolder `hazy` holds results if a whole set was dehazed, but some tools copy their inputs into one."""
    files = picture[1].files
    return bool(files) and classify(path.parent.name, "")[0] == "hazy" and filecmp.cmp(path, files[0], shallow=False)
