"""A folder to upload to huggingface.co: the weights, and a model card."""

import json
import logging
import shutil
from pathlib import Path

import jax

import jaxhaze
from jaxhaze import models
from jaxhaze.inference.loaded import Loaded
from jaxhaze.weights.sources import FINAL

logger = logging.getLogger(__name__)

CARD = "README.md"
FILES: set[str] = {FINAL, CARD}

_TEMPLATE = """\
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


def write(model: Loaded, folder: Path, replacing: Path) -> None:
    """Writes the weights and a card. If the folder that this is `replacing` has a card, that one is kept."""
    folder.mkdir()
    model.save(folder / FINAL)
    card = _card(model)
    if not (replacing / CARD).exists():
        (folder / CARD).write_text(card, "utf-8")
        return
    shutil.copy2(replacing / CARD, folder / CARD, follow_symlinks=False)
    if (replacing / CARD).read_text("utf-8", errors="replace") != card:
        logger.warning("Kept %s. Check that it fits the new weights, or delete it to get a new one.", replacing / CARD)


def _card(model: Loaded) -> str:
    """It says nothing of the run, whose record may hold private paths."""
    pipeline, command = _TASKS[model.network.task]
    command += " --weights hf://OWNER/NAME"
    own_code = ""
    if not models.is_built_in(model.module):
        command += " --import model.py"
        own_code = _OWN_CODE
    return _TEMPLATE.format(
        pipeline=pipeline,
        task=model.network.task,
        purpose=model.purpose,
        parameters=sum(x.size for x in jax.tree.leaves(model.variables.get("params"))),
        version=jaxhaze.__version__,
        command=command,
        own_code=own_code,
        config=json.dumps(model.config, indent=2).replace("\n", "\n    "),
    )
