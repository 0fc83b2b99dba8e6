"""Finding the records in a folder. Files are paired by name, never by their order."""

import collections
import functools
import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxhaze.data.depth import ARRAY_SUFFIXES
from jaxhaze.data.likeness import signatures, thumbnail
from jaxhaze.data.records import LABELS, Kind, Record
from jaxhaze.data.sources import readers
from jaxhaze.data.sources.naming import Place, classify, source_stems, usual_names
from jaxhaze.errors import JaxhazeError, listing
from jaxhaze.media.files import visible_files
from jaxhaze.media.formats import FORMATS
from jaxhaze.media.image import read_rgb
from jaxhaze.media.ledger import NAME as LEDGER_NAME
from jaxhaze.media.ledger import Ledger

logger = logging.getLogger(__name__)

Files = dict[str | None, dict[Place, str]]


def find_records(root: Path, disparity: bool = False, unpaired: bool = False) -> list[Record]:
    """Reads names only. `disparity` says that the maps called depth hold disparity.

    With `unpaired`, a folder that has no clear picture at all is taken to hold photos without truth.
    """
    files, packed = _index(root)
    _leave_out_results(files)
    indoor = "indoor" in root.resolve().name.casefold()
    loose = _name_loose_pairs(files)
    if unpaired and not (files["clear"] or packed):
        if not files["hazy"]:
            _refuse_unnamed_pairs(loose)
        records = _without_truth(root, list(files["hazy"].values()) or loose)
        loose = loose if files["hazy"] else []
    else:
        problems: list[str] = []
        photos = _photos(files, indoor, disparity, problems)
        pairs = _pairs(files, indoor, problems)
        scenes = _scenes(files, {pair.scene for pair in pairs}, indoor, disparity, problems)
        if problems:
            raise JaxhazeError(f"in {root}: {'; '.join(problems)}")
        records = [*pairs, *scenes, *photos, *(_packed(root, path, indoor) for path in packed)]
    if not records:
        raise JaxhazeError(
            f"found no data in {root}: it needs the folders hazy and clear, clear and depth, or hazy and disparity, "
            "or light fields"
        )
    used = {record.scene for record in records}
    if unused := [path for place, path in files["clear"].items() if str(place) not in used]:
        logger.warning("Left out %d clear pictures with no hazy one and no depth: %s", len(unused), listing(unused, 4))
    warn_of_unnamed(loose)
    return records


def warn_of_unnamed(paths: Sequence[str]) -> None:
    if paths:
        folders = listing(dict.fromkeys(map(os.path.dirname, paths)), 4)
        logger.warning("Left out %d pictures in folders whose names do not say what they hold: %s", len(paths), folders)


def _index(root: Path) -> tuple[Files, list[str]]:
    files: Files = collections.defaultdict(dict)
    packed, twins = [], []
    prefix = len(os.path.join(root, ""))
    parts = {path: path[prefix:].replace(os.sep, "/").rpartition("/") for path in visible_files(root)}
    folders = usual_names({folder for folder, _, _ in parts.values()})
    for path, (folder, _, name) in parts.items():
        stem, suffix = os.path.splitext(name)
        suffix = suffix.lower()
        if suffix == ".h5":
            packed.append(path)
        elif suffix in FORMATS or suffix in ARRAY_SUFFIXES:
            role, place = classify(folders[folder], stem)
            usable = suffix in FORMATS or role in ("depth", "disparity", "transmission")
            if usable and (twin := files[role].setdefault(place, path)) != path:
                if role:
                    twins.append(f"{twin} and {path}")
                else:
                    files[role][place._replace(stem=name)] = path
    if twins:
        raise JaxhazeError(f"cannot tell which file is meant, because they share a name: {listing(twins, 4)}")
    return files, packed


def _leave_out_results(files: Files) -> None:
    """Takes what `dehaze` wrote out of the hazy pictures, unless they are all its results."""
    ledger = Ledger()
    for role in ("hazy", None, "clear"):
        # Few folders have a list of results, and making a `Path` of every file would slow a large set.
        folders = {os.path.dirname(path) for path in files[role].values()}
        if not any(os.path.exists(os.path.join(folder, LEDGER_NAME)) for folder in folders):
            continue
        results = {place: path for place, path in files[role].items() if ledger.result_at(Path(path))}
        names = listing(results.values(), 4)
        if results and role == "clear":  # they may be meant, as labels to train on
            logger.warning("%d of the truths are jaxhaze's own results: %s", len(results), names)
        elif 0 < len(results) < len(files[role]):
            logger.warning("Left out %d of jaxhaze's own results: %s", len(results), names)
            files[role] = {place: path for place, path in files[role].items() if place not in results}


def _name_loose_pairs(files: Files) -> list[str]:
    """Gives roles to pictures such as 1.png and 1_0.89_1.56.png that share one folder, and returns the rest."""
    loose = files.pop(None, {})
    for place, path in loose.items():
        origin = next((o for o in list(place.origins())[1:] if o in loose), None)
        if origin and "." in place.stem and re.fullmatch(r"(_[\d.]+)+", place.stem.removeprefix(origin.stem)):
            files["hazy"][place], files["clear"][origin] = path, loose[origin]
    return [path for place, path in loose.items() if place not in files["hazy"] and place not in files["clear"]]


def _refuse_unnamed_pairs(paths: Sequence[str]) -> None:
    """Refuses photos that seem to be pairs in folders with unknown names, or their truths would be scored as hazy."""
    by_stem = {_stem(path).lower(): path for path in paths}
    couples = [
        (path, by_stem[stem])
        for path in paths
        for stem in source_stems(_stem(path).lower())
        if stem in by_stem and os.path.dirname(by_stem[stem]) != os.path.dirname(path)
    ]
    if len(couples) < len(paths) / 4:
        return
    # Two cameras' folders share names too, but not scenes.
    for couple in couples[:4]:
        first, second = signatures(np.stack([thumbnail(read_rgb(Path(path))) for path in couple]))
        if first @ second > 0.5:
            raise JaxhazeError(
                f"{couple[0]} and {couple[1]} show one scene; call the folders of pairs hazy and clear, "
                "or give the folder of the hazy photos alone"
            )


def _without_truth(root: Path, paths: Sequence[str]) -> list[Record]:
    places = (
        classify(*Path(path).relative_to(root).with_suffix("").as_posix().rpartition("/")[::2])[1] for path in paths
    )
    names = [str(place._replace(stem=_stem(path))) for place, path in zip(places, paths, strict=True)]
    return [
        _record(name, name, "hazy", readers.read_hazy, readers.check_picture, (path,))
        for name, path in zip(names, paths, strict=True)
    ]


def _record(
    name: str, scene: str, kind: Kind, read: Any, check: Any, paths: tuple[str | None, ...], **more: Any
) -> Record:
    read, check = functools.partial(read, *paths), functools.partial(check, *paths)
    return Record(name, scene, kind, read, check=check, files=tuple(filter(None, paths)), **more)


def _photos(files: Files, indoor: bool, disparity: bool, problems: list[str]) -> list[Record]:
    """Takes real photos and their disparity out of `files`. Beside any clear picture, a truth is missing instead."""
    maps = files["depth"] | files["disparity"] if disparity else files["disparity"]
    groups = {place.group for place in maps} - {place.group for place in files["clear"]}
    groups &= {place.group for place in files["hazy"]}
    hazies, maps = ({p: path for p, path in kind.items() if p.group in groups} for kind in (files["hazy"], maps))
    for role in ("hazy", "disparity", "depth"):
        files[role] = {place: path for place, path in files[role].items() if place.group not in groups}
    if unpaired := [path for place, path in hazies.items() if place not in maps]:
        problems.append(f"no disparity map is named like {listing(unpaired)}")
    if unpaired := [path for place, path in maps.items() if place not in hazies]:
        problems.append(f"no hazy picture is named like {listing(unpaired)}")
    return [
        _record(
            str(place._replace(stem=_stem(hazy))),
            str(place),
            "fitted",
            readers.read_hazy_photo,
            readers.check_scene,
            (hazy, maps[place]),
            labels=LABELS,
            indoor=indoor or _is_indoor(place),
        )
        for place, hazy in hazies.items()
        if place in maps
    ]


def _pairs(files: Files, indoor: bool, problems: list[str]) -> list[Record]:
    pairs, unpaired, doubtful = [], [], []
    clears, transmissions = files["clear"], files["transmission"]
    for place, hazy in files["hazy"].items():
        origin = next((o for o in place.origins() if o in clears), None)
        if origin is None:
            unpaired.append(hazy)
            continue
        # Where truths have their hazy pictures' very names, street_2 may be another street.
        if origin.stem != place.stem and place._replace(stem=origin.stem) in files["hazy"]:
            doubtful.append(f"{hazy} and {clears[origin]}")
        known = next((transmissions[o] for o in place.origins() if o in transmissions), None) if transmissions else None
        name, paths = str(place._replace(stem=_stem(hazy))), (hazy, clears[origin], known)
        known_of = dict(labels=LABELS if known else frozenset(), indoor=indoor or _is_indoor(place))
        pairs.append(_record(name, str(origin), "pair", readers.read_pair, readers.check_pair, paths, **known_of))
    if unpaired:
        problems.append(f"no clear picture is named like {listing(unpaired)}")
    if doubtful:
        problems.append(
            f"it is ambiguous whether {listing(doubtful, 4)} show one scene; give each a truth of its own name"
        )
    return pairs


def _scenes(files: Files, paired: set[str], indoor: bool, disparity: bool, problems: list[str]) -> list[Record]:
    scenes, unpaired = [], []
    for place, distance in (files["disparity"] | files["depth"]).items():
        clear = files["clear"].get(place)
        if clear is None:
            unpaired.append(distance)
        elif str(place) not in paired:
            name = str(place._replace(stem=_stem(clear)[: len(place.stem)]))
            read = functools.partial(readers.read_scene, disparity=disparity or place not in files["depth"])
            known_of = dict(labels=LABELS, indoor=indoor or _is_indoor(place))
            scenes.append(_record(name, str(place), "scene", read, readers.check_scene, (clear, distance), **known_of))
    if unpaired:
        problems.append(f"no clear picture is named like {listing(unpaired)}")
    return scenes


def _is_indoor(place: Place) -> bool:
    return "indoor" in place.group.casefold()


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _packed(root: Path, path: str, indoor: bool) -> Record:
    name = Path(path).relative_to(root).with_suffix("").as_posix()
    return _record(name, name, "pair", readers.read_h5, readers.check_h5, (path,), labels=LABELS, indoor=indoor)
