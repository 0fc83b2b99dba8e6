"""Holding scenes out of training."""

import re
from collections.abc import Sequence

from jaxhaze.data.records import Record
from jaxhaze.errors import JaxhazeError

# Neighbouring ids often show one room, so scenes are held out in runs of up to this many.
_RUN = 25


def split(records: Sequence[Record], share: float) -> tuple[list[Record], list[Record]]:
    """Returns the training and the validation records. No scene is in both."""
    scenes = sorted({record.scene for record in records}, key=natural_order)
    if len(scenes) < 2:
        raise JaxhazeError("training needs at least two scenes, because one is held out for validation")
    count = min(max(1, round(share * len(scenes))), len(scenes) - 1)
    runs = -(-count // _RUN)
    held_out: set[str] = set()
    for run in range(1, runs + 1):
        end, length = run * len(scenes) // runs, run * count // runs - (run - 1) * count // runs
        held_out.update(scenes[end - length : end])
    return [r for r in records if r.scene not in held_out], [r for r in records if r.scene in held_out]


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sorting key that puts 2 before 10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))], name
