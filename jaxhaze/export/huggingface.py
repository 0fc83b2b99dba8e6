"""A folder to upload to huggingface.co: the weights, and a model card."""

import json
from pathlib import Path

import jax

import jaxhaze
from jaxhaze import models
from jaxhaze.inference.loaded import Loaded
from jaxhaze.weights.sources import FINAL

FILES: set[str] = {FINAL, "README.md"}

_CARD = """\
---
library_name: jaxhaze
pipeline_tag: {pipeline}
tags:
- jax
- flax
- {task}
---

# A jaxhaze model

It is made to {purpose}, and has {parameters:,} parameters. It was exported by jaxhaze {version}.

## Use

Replace OWNER/NAME with this repository's name.

    {command}
{own_code}
## Settings

    {config}

## Training data, scores and limits

The weights file does not record these. Its authors should state them here, with a licence.
"""

_OWN_CODE = """
This model is not part of jaxhaze, and weights hold no code. `model.py` stands for the file that registers it.
Read that file before you run it.
"""

_TASKS = {
    "dehazing": ("image-to-image", "jaxhaze dehaze photo.jpg -o clear.jpg"),
    "saliency": ("image-segmentation", "jaxhaze saliency scene.jpg --stack slices/ -o mask.png"),
}


def write(model: Loaded, folder: Path) -> None:
    """The card says nothing of the run, whose record may hold private paths."""
    folder.mkdir()
    model.save(folder / FINAL)
    (pipeline, command), own = _TASKS[model.network.task], not models.is_built_in(model.module)
    card = _CARD.format(
        pipeline=pipeline,
        task=model.network.task,
        purpose=model.purpose,
        parameters=sum(x.size for x in jax.tree.leaves(model.variables.get("params"))),
        version=jaxhaze.__version__,
        command=f"{command} --weights hf://OWNER/NAME" + " --import model.py" * own,
        own_code=_OWN_CODE * own,
        config=json.dumps(model.config, indent=2).replace("\n", "\n    "),
    )
    (folder / "README.md").write_text(card, "utf-8")
