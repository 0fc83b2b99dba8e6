"""Finding the records in a folder. Files are paired by name, never by their order."""

import collections
import functools
import logging
import os
from pathlib import Path

from jaxhaze.data import readers
from jaxhaze.data.depth import ARRAY_SUFFIXES
from jaxhaze.data.naming import Place, classify
from jaxhaze.data.records import LABELS, Record
from jaxhaze.errors import JaxhazeError, listing
from jaxhaze.media.files import visible_files
from jaxhaze.media.formats import FORMATS

logger = logging.getLogger(__name__)

Files = dict[str | None, dict[Place, str]]


def find_records(root: Path, disparity: bool = False) -> list[Record]:
    """Reads names only. `disparity` says that the maps called depth hold disparity."""
    files, packed = _index(root)
    indoor = "indoor" in root.resolve().name.casefold()
    _name_loose_pairs(files)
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
    return records


def _index(root: Path) -> tuple[Files, list[str]]:
    files: Files = collections.defaultdict(dict)
    packed, twins = [], []
    prefix = len(os.path.join(root, ""))
    for path in visible_files(root):
        folder, _, name = path[prefix:].replace(os.sep, "/").rpartition("/")
        stem, suffix = os.path.splitext(name)
        suffix = suffix.lower()
        if suffix == ".h5":
            packed.append(path)
        elif suffix in FORMATS or suffix in ARRAY_SUFFIXES:
            role, place = classify(folder, stem)
            usable = suffix in FORMATS or role in ("depth", "disparity", "transmission")
            if usable and (twin := files[role].setdefault(place, path)) != path and role:
                twins.append(f"{twin} and {path}")
    if twins:
        raise JaxhazeError(f"cannot tell which file is meant, because they share a name: {listing(twins, 4)}")
    return files, packed


def _name_loose_pairs(files: Files) -> None:
    """Gives roles to pictures such as 1.png and 1_0.89_1.56.png that share one folder."""
    loose = files.pop(None, {})
    for place, path in loose.items():
        if "." in place.stem and (origin := next((o for o in list(place.origins())[1:] if o in loose), None)):
            files["hazy"][place], files["clear"][origin] = path, loose[origin]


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
        Record(
            name=str(place._replace(stem=_stem(hazy))),
            scene=str(place),
            paired=True,
            labels=LABELS,
            indoor=indoor or "indoor" in place.group.casefold(),
            read=functools.partial(readers.read_hazy_photo, hazy, maps[place]),
            check=functools.partial(readers.check_scene, hazy, maps[place]),
            fitted=True,
        )
        for place, hazy in hazies.items()
        if place in maps
    ]


def _pairs(files: Files, indoor: bool, problems: list[str]) -> list[Record]:
    pairs, unpaired = [], []
    clears, transmissions = files["clear"], files["transmission"]
    for place, hazy in files["hazy"].items():
        origin = next((o for o in place.origins() if o in clears), None)
        if origin is None:
            unpaired.append(hazy)
            continue
        known = next((transmissions[o] for o in place.origins() if o in transmissions), None) if transmissions else None
        paths = (hazy, clears[origin], known)
        pairs.append(
            Record(
                name=str(place._replace(stem=_stem(hazy))),
                scene=str(origin),
                paired=True,
                labels=LABELS if known else frozenset(),
                indoor=indoor or "indoor" in place.group.casefold(),
                read=functools.partial(readers.read_pair, *paths),
                check=functools.partial(readers.check_pair, *paths),
            )
        )
    if unpaired:
        problems.append(f"no clear picture is named like {listing(unpaired)}")
    return pairs


def _scenes(files: Files, paired: set[str], indoor: bool, disparity: bool, problems: list[str]) -> list[Record]:
    scenes, unpaired = [], []
    for place, distance in (files["disparity"] | files["depth"]).items():
        clear = files["clear"].get(place)
        if clear is None:
            unpaired.append(distance)
        elif str(place) not in paired:
            scenes.append(
                Record(
                    name=str(place._replace(stem=_stem(clear)[: len(place.stem)])),
                    scene=str(place),
                    paired=False,
                    labels=LABELS,
                    indoor=indoor or "indoor" in place.group.casefold(),
                    read=functools.partial(
                        readers.read_scene, clear, distance, disparity or place not in files["depth"]
                    ),
                    check=functools.partial(readers.check_scene, clear, distance),
                )
            )
    if unpaired:
        problems.append(f"no clear picture is named like {listing(unpaired)}")
    return scenes


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _packed(root: Path, path: str, indoor: bool) -> Record:
    name = Path(path).relative_to(root).with_suffix("").as_posix()
    read, check = functools.partial(readers.read_h5, path), functools.partial(readers.check_h5, path)
    return Record(name, name, True, LABELS, indoor, read, check)
