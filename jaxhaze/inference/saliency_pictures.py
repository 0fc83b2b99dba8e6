"""Pictures of what a saliency model found, and of where it looked."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from jaxhaze.arrays import Pixels, Stack
from jaxhaze.errors import JaxhazeError
from jaxhaze.inference.saliency import Finding
from jaxhaze.media.pixels import convert, from_unit

_CELL, _BAR, _MARGIN = 96, 64, 56


def overlay(finding: Finding) -> Pixels:
    """The object as it is, with the rest dim and grey."""
    image = Image.fromarray(convert(finding.image, np.uint8))
    background = image.convert("L").point(lambda level: level // 3).convert("RGB")
    return np.asarray(Image.composite(image, background, Image.fromarray(from_unit(finding.mask, np.uint8))))


def attention_plot(finding: Finding, stack: Stack | Sequence[Pixels]) -> Pixels:
    """A column for each slice, and under it a bar for its weight at each step."""
    if finding.attention is None:
        raise JaxhazeError("this model has no attention over the slices to plot")
    steps, count = finding.attention.shape
    sheet = Image.new("RGB", (_MARGIN + count * _CELL, _CELL + 16 + steps * (_BAR + 20)), "white")
    draw = ImageDraw.Draw(sheet)
    for column, index in enumerate(finding.slices):
        left = _MARGIN + column * _CELL
        sheet.paste(
            ImageOps.pad(Image.fromarray(convert(stack[index], np.uint8)), (_CELL - 4,) * 2, color="white"), (left, 16)
        )
        draw.text((left, 2), f"slice {index + 1}", "black")
        for step, weight in enumerate(finding.attention[:, column].tolist()):
            base = _CELL + 12 + (step + 1) * (_BAR + 20)
            top = base - _BAR * weight / float(finding.attention.max())
            draw.rectangle((left, top, left + _CELL - 5, base), "steelblue")
            draw.text((left, top - 13), f"{weight:.2f}", "black")
    for step in range(steps):
        draw.text((6, _CELL + (step + 1) * (_BAR + 20)), f"step {step + 1}", "black")
    return np.asarray(sheet)
