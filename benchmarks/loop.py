"""What the loop of ipudn_lite earns: loop.py SCENES SETS FOLDER.

SETS holds one folder of pairs for each test set. Short runs train under FOLDER, so running again continues.
"""

import sys
from pathlib import Path

import jaxhaze

ABLATIONS = {"whole": {}, "no_lstm": {"model.lstm": False}, "no_updaters": {"model.steps": 0}}
FIRST_STAGE = {
    "recipe": ("main",),
    "encoder": None,
    "model.imagenet": False,
    "model.attention_layers": 0,
    "model.edge_width": 0,
}


def report(name: str, model: jaxhaze.Model, sets: str) -> None:
    scores = {data.name: round(jaxhaze.evaluate(data, model).psnr, 2) for data in sorted(Path(sets).iterdir())}
    print(name, scores, flush=True)


def ablations(scenes: str, sets: str, folder: str) -> None:
    for name, overrides in ABLATIONS.items():
        settings = FIRST_STAGE | overrides | {"stages.main.validations": 1}
        weights = jaxhaze.train("ipudn_lite", scenes, Path(folder, name), steps=1200, overrides=settings)
        report(name, jaxhaze.load(weights), sets)


def step_counts(sets: str) -> None:
    for steps in range(7):
        report(f"bundled, {steps} steps", jaxhaze.load(steps=steps), sets)


if __name__ == "__main__":
    step_counts(sys.argv[2])
    ablations(*sys.argv[1:])
