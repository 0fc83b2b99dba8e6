"""What the loop of ipudn_lite earns: loop.py SCENES SETS FOLDER.

SETS holds one folder of pairs for each test set. Short runs train under FOLDER, so running again continues.
"""

import sys
from pathlib import Path

import jaxhaze
from jaxhaze.weights.file import Weights, flatten, shapes_of, unflatten, write_weights
from jaxhaze.weights.sources import find_weights

ABLATIONS = {"whole": {}, "no_lstm": {"lstm": False}, "no_updaters": {"steps": 0}}
RETRAINING = {"stages.main.batch": 8, "stages.main.learns.all": 3e-4, "stages.main.validations": 1}


def report(name: str, model: jaxhaze.Model, sets: str) -> None:
    scores = {data.name: round(jaxhaze.evaluate(data, model).psnr, 2) for data in sorted(Path(sets).iterdir())}
    print(name, scores, flush=True)


def cut_down(weights: Weights, changes: dict[str, int]) -> Weights:
    """Keeps what a smaller model has room for. Layers take the memory as their last channels."""
    config, tensors = weights.config | changes, flatten(weights.variables)
    kept = {name: tensors[name][tuple(map(slice, x.shape))] for name, x in flatten(shapes_of(config)).items()}
    return Weights(config, unflatten(kept))


def ablation(name: str, scenes: str, sets: str, folder: str) -> None:
    start = Path(folder, f"{name}.safetensors")
    write_weights(start, cut_down(find_weights("ipudn_lite"), ABLATIONS[name]))
    settings = RETRAINING | {f"model.{key}": value for key, value in ABLATIONS[name].items()}
    weights = jaxhaze.train("ipudn_lite", scenes, Path(folder, name), init=start, steps=1000, overrides=settings)
    report(name, jaxhaze.load(weights), sets)


def step_counts(sets: str) -> None:
    for steps in range(7):
        report(f"bundled, {steps} steps", jaxhaze.load(steps=steps), sets)


if __name__ == "__main__":
    step_counts(sys.argv[2])
    for name in ABLATIONS:
        ablation(name, *sys.argv[1:])
