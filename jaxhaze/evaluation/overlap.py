"""Whether test sets share scenes with a training set, under any name, size or compression."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float
from tqdm.auto import tqdm

from jaxhaze.data.likeness import signatures, thumbnail
from jaxhaze.data.records import Record, main_picture

_SIDE = 24

# The margins that are cut off each side. Sets made from one source often differ by a border.
_MARGINS = (0.0, 0.02, 0.04)

#: The correlation between two signatures from which they count as one scene.
ALIKE = 0.8


def shared_scenes(sets: Mapping[str, Sequence[Record]], training: Sequence[Record]) -> dict[str, dict[str, str]]:
    """For each set, the scenes that have a twin in `training`, and its name. Other views of one room are not found."""
    tested = [(name, record) for name, records in sets.items() for record in _one_of_each_scene(records)]
    tested_signatures = np.stack([_signatures(record, mirrored=True) for _, record in tested])
    best, twins = np.full(len(tested), ALIKE), [""] * len(tested)
    for record in tqdm(_one_of_each_scene(training), "Looking for shared scenes", leave=False, disable=None):
        likeness = (tested_signatures @ _signatures(record).T).max((1, 2))
        for index in np.flatnonzero(likeness > best):
            best[index], twins[index] = likeness[index], record.scene
    found = [(name, record.scene, twin) for (name, record), twin in zip(tested, twins, strict=True) if twin]
    return {name: {scene: twin for place, scene, twin in found if place == name} for name in sets}


def _one_of_each_scene(records: Sequence[Record]) -> list[Record]:
    return list({record.scene: record for record in records}.values())


def _signatures(record: Record, mirrored: bool = False) -> Float[np.ndarray, "views cells"]:
    picture = main_picture(record.read())
    views = np.stack([thumbnail(picture, _SIDE, margin) for margin in _MARGINS])
    if mirrored:
        views = np.concatenate([views, views[:, :, ::-1]])
    return signatures(views)
