"""Finding light fields in a folder: pictures with a focal stack or depth, and their masks."""

import collections
import functools
import logging
import os
import re
from pathlib import Path

from jaxhaze.data import depth, stack_files
from jaxhaze.data.focus import all_in_focus
from jaxhaze.data.records import MASK, Arrays, Kind, Record
from jaxhaze.data.sources import readers
from jaxhaze.data.sources.layouts import warn_of_unnamed
from jaxhaze.data.sources.naming import classify
from jaxhaze.errors import JaxhazeError, listing
from jaxhaze.media.files import visible_files
from jaxhaze.media.formats import FORMATS
from jaxhaze.media.image import read_rgb, read_size

logger = logging.getLogger(__name__)

# Matched against a folder's letters, so that "All-in-focus" and "train_images" both fit.
_ROLES = {
    "image": r"all(in)?focus(ed)?(image|img)?s?|(rgb|colou?r)(image|img)?s?|(image|img)s?",
    "stack": r"focal(stack|slice)?s?|focusstacks?|stacks?|slices",
    "mask": r"(gt|groundtruth|mask|gtmask)s?(all(in)?focus)?",
    "depth": r"depth(map|image)?s?",
    "disparity": r"disp(arity)?(map)?s?",
}
_SETS = re.compile(r"train(ing)?|test(ing)?|val(id|idation)?")

#: The files of each role that one scene has.
Files = dict[str, list[Path]]


def holds_light_fields(root: Path) -> bool:
    """Judged by the folders' names. `gt` alone does not say, because a haze set may have one too."""
    folders = {os.path.dirname(path) for path in visible_files(root)}
    names = [Path(folder).relative_to(root).as_posix() for folder in folders]
    roles = {(_classify(name)[0], classify(name, "")[0]) for name in names}
    ours, hazes = ({pair[i] for pair in roles} for i in (0, 1))
    if "hazy" in hazes or (None, "clear") in roles:
        return False
    return "stack" in ours or ("image" in ours and bool(ours & {"mask", "depth", "disparity"}))


def find_light_fields(root: Path, disparity: bool = False) -> list[Record]:
    """Reads names only. A stack is used where there is one, and depth otherwise."""
    scenes = _index(root)
    masked = any("mask" in files for files in scenes.values())
    spare = [name for name, files in scenes.items() if not files.keys() & {"image", "mask"}] if masked else []
    records, problems = [], collections.defaultdict(list)
    for name in spare:
        del scenes[name]
    for name, files in scenes.items():
        if problem := _problem(files, masked):
            problems[problem].append(name)
        else:
            read, check = functools.partial(_read, files, disparity), functools.partial(_check, files)
            kind: Kind = "stack" if "stack" in files else "rgbd"
            paths = tuple(str(path) for each in files.values() for path in each)
            records.append(Record(name, name, kind, read, MASK if masked else frozenset(), check=check, files=paths))
    if problems:
        raise JaxhazeError(
            f"in {root}: " + "; ".join(f"{what} for {listing(who, 4)}" for what, who in problems.items())
        )
    if not records:
        raise JaxhazeError(f"found no light fields in {root}")
    if spare:
        logger.warning("Left out %d scenes with no image and no mask: %s", len(spare), listing(spare, 4))
    return records


def _index(root: Path) -> dict[str, Files]:
    scenes: dict[str, Files] = collections.defaultdict(lambda: collections.defaultdict(list))
    spellings: dict[str, str] = {}
    unnamed = []
    for path in map(Path, visible_files(root)):
        role, group, within = _classify(path.parent.relative_to(root).as_posix())
        arrays = {"stack": (".mat",), "depth": depth.ARRAY_SUFFIXES, "disparity": depth.ARRAY_SUFFIXES}
        if role and path.suffix.lower() in (*FORMATS, *arrays.get(role, ())):
            stem = path.stem
            if role == "stack" and path.suffix.lower() != ".mat":
                # Slices are named for their scene, or else lie in a folder that is.
                stem = "" if within else stack_files.scene_of(stem)
            name = "/".join(filter(None, (group, within, stem)))
            scenes[spellings.setdefault(name.lower(), name)][role].append(path)
        elif path.suffix.lower() in FORMATS:
            unnamed.append(str(path))
    warn_of_unnamed(unnamed)
    return {name: dict(files) for name, files in scenes.items()}


@functools.lru_cache(1024)
def _classify(folder: str) -> tuple[str | None, str, str]:
    """A folder's role, the folders above the one that gives it, and those below."""
    names = folder.split("/")
    for index, name in reversed(list(enumerate(names))):
        letters = "".join(re.findall("[a-z]", name.casefold()))
        for role, pattern in _ROLES.items():
            if re.fullmatch(pattern, _SETS.sub("", letters)):
                sets = [match[0] for match in _SETS.finditer(letters)]
                return role, "/".join([*names[:index], *sets]), "/".join(names[index + 1 :])
    return None, folder, ""


def _problem(files: Files, masked: bool) -> str | None:
    if any(len(paths) > 1 for role, paths in files.items() if role != "stack"):
        return "two files share one name"
    if masked and "mask" not in files:
        return "there is no mask"
    if "stack" not in files and not ("image" in files and files.keys() & {"depth", "disparity"}):
        return "there is neither a focal stack nor an image with depth"
    return None


def _read(files: Files, disparity: bool) -> Arrays:
    arrays = {"mask": stack_files.read_mask(*files["mask"])} if "mask" in files else {}
    if "stack" in files:
        stack = stack_files.read_stack(stack_files.in_order(files["stack"]))
        return arrays | {
            "stack": stack,
            "image": read_rgb(*files["image"]) if "image" in files else all_in_focus(stack),
        }
    scene = readers.read_scene(*_image_and_distance(files), disparity or "depth" not in files)
    return arrays | {"image": scene["clear"], "depth": scene["depth"]}


def _check(files: Files) -> None:
    if "stack" not in files:
        readers.check_scene(*_image_and_distance(files))
    elif files["stack"][0].suffix.lower() == ".mat":
        stack_files.read_stack(files["stack"])
    else:
        stack_files.refuse_views(files["stack"])
        stack_files.slice_size(files["stack"])
    sizes = [(read_size(path), str(path)) for role in ("image", "mask") for path in files.get(role, ())]
    if len(sizes) == 2:
        (image, image_name), (mask, mask_name) = sizes
        # Packed sets squash some of their files to a square.
        if image[0] != image[1] and mask[0] != mask[1]:
            readers.check_aspect(image, mask, image_name, mask_name)


def _image_and_distance(files: Files) -> tuple[str, str]:
    return str(files["image"][0]), str((files.get("depth") or files["disparity"])[0])
