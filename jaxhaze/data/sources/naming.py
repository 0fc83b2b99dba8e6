"""What the names of folders and files say about a data set."""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_ROLES = {
    word: role
    for role, words in {
        "hazy": ("hazy", "haze", "hazed", "foggy", "input"),
        "clear": ("clear", "clean", "gt", "target", "groundtruth"),
        "transmission": ("trans", "transmission"),
        "depth": ("depth",),
        "disparity": ("disparity", "disp"),
    }.items()
    for word in words
}

# Words that may stand beside a role in a folder's name, as in train_gt, and tell one set from another.
_SETS = {"train", "test", "val", "valid", "validation", "indoor", "outdoor"}

# And words that say nothing, as in hazy_images or RESIDE's ITS_haze. Plurals have lost their s.
_IDLE = {"image", "img", "map", "photo", "it", "ot", "sot"}

_ROLE_ENDING = re.compile(r"(.+)[_\- ](hazy|gt|clear|clean|depth|disparity|trans)")

# Published sets whose hazy and clear folders have names that say so only together. A `label` alone may be a mask.
_PUBLISHED = (
    ("cloud", "label"),  # RICE
    ("cloudy_image", "ground_truth"),  # RICE, as first released
    ("leftimg8bit_foggy", "leftimg8bit"),  # Foggy Cityscapes
    ("leftimg8bit_foggydbf", "leftimg8bit"),
)

_LAST_ENDING = re.compile(r"(.+)[_-][^_-]*")


class Place(NamedTuple):
    """Where a file belongs. Files in one place with different roles go together."""

    #: The folders above the one that gives the role, and those below it.
    group: str
    within: str
    stem: str

    def __str__(self) -> str:
        return "/".join(filter(None, self))

    def origins(self) -> Iterator["Place"]:
        """The places where a hazy picture's companions may be, the most exact first."""
        for within in dict.fromkeys((self.within, "")):
            for stem in source_stems(self.stem):
                yield Place(self.group, within, stem)


def source_stems(stem: str) -> Iterator[str]:
    """Yields the names of the files that one may have been made from, the longest first.

    This is the one rule of pairing. A hazy picture has its truth's name, and a prediction its hazy picture's, with
    any endings after `_` or `-`.

    >>> list(source_stems("12_0.8_ffa"))
    ['12_0.8_ffa', '12_0.8', '12']
    """
    yield stem
    while match := _LAST_ENDING.fullmatch(stem):
        stem = match[1]
        yield stem


def endings_give_a_role(endings: str) -> bool:
    """Whether some endings of a name, such as `_gt_small`, call the file an input, a truth or a map."""
    return any(word in _ROLES for word in re.split(r"[_-]", endings))


def usual_names(folders: Iterable[str]) -> dict[str, str]:
    """Maps each of a data set's folders to itself, with a published set's own words replaced by `hazy` and `clear`."""
    parts = {folder: folder.split("/") for folder in folders}
    present = {name.lower() for names in parts.values() for name in names}
    renamed: dict[str, str] = {}
    for hazy, clear in _PUBLISHED:
        if hazy in present and clear in present:
            renamed |= {hazy: "hazy", clear: "clear"}
    return {folder: "/".join(renamed.get(name.lower(), name) for name in names) for folder, names in parts.items()}


def classify(folder: str, stem: str) -> tuple[str | None, Place]:
    """The role and place of a file, from its folder within the data set and its stem."""
    role, group, within = _classify_folder(folder)
    stem = stem.lower()
    if (ending := _ROLE_ENDING.fullmatch(stem)) and role in (None, _ROLES[ending[2]]):
        role, stem = _ROLES[ending[2]], ending[1]
    return role, Place(group, within, stem)


@functools.lru_cache(1024)
def _classify_folder(folder: str) -> tuple[str | None, str, str]:
    names = folder.split("/")
    for index, name in reversed(list(enumerate(names))):
        role, sets = _read_name(name)
        if role:
            # A folder may repeat its parent's role, as in clear/clear_images.
            above = names[: index - 1] if index and _read_name(names[index - 1]) == (role, []) else names[:index]
            # train_hazy and test_hazy are two sets, even though they are side by side.
            return role, "/".join([*above, *sets]), "/".join(names[index + 1 :])
    return None, folder, ""


def _read_name(name: str) -> tuple[str | None, list[str]]:
    words = [word.removesuffix("s") if word != "trans" else word for word in re.findall(r"[a-z]+", name.casefold())]
    return _ROLES.get("".join(x for x in words if x not in _SETS | _IDLE)), [x for x in words if x in _SETS]
