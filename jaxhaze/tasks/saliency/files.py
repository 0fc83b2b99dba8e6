"""A light field's files to a mask, and to pictures that explain it."""

from pathlib import Path

import numpy as np

from jaxhaze.data.sources.readers import check_aspect
from jaxhaze.data.stack_files import find_stack, read_stack
from jaxhaze.errors import JaxhazeError
from jaxhaze.inference import saliency_pictures
from jaxhaze.inference.saliency_pictures import SaliencyResult
from jaxhaze.media.files import PathName, check_outputs
from jaxhaze.media.formats import ENDINGS, FORMATS
from jaxhaze.media.image import read_rgb
from jaxhaze.media.image_writer import write_photo
from jaxhaze.media.photo import Photo
from jaxhaze.media.pixels import to_stored
from jaxhaze.tasks.saliency.model import SaliencyModel


def saliency_files(
    image: PathName | None,
    stack: PathName,
    output: PathName,
    model: SaliencyModel | None = None,
    *,
    overlay: PathName | None = None,
    attention: PathName | None = None,
    overwrite: bool = False,
) -> SaliencyResult:
    """Writes the mask at the image's size. `stack` is a folder of slices or a .mat file."""
    model, picture = SaliencyModel.or_bundled(model), Path(image) if image else None
    pixels = read_rgb(picture) if picture else None
    paths = find_stack(Path(stack), picture)
    outputs = [Path(path) for path in (output, overlay, attention) if path]
    check_outputs(outputs, [*paths, picture, model.source], overwrite)
    for target in outputs:
        if target.suffix.lower() not in FORMATS:
            raise JaxhazeError(f"{target} must end in one of {ENDINGS}")
    slices = read_stack(paths)
    # Packed stacks are squashed to a square, whatever the image's shape.
    if pixels is not None and slices.shape[1] != slices.shape[2]:
        check_aspect(pixels.shape, slices.shape[1:], str(picture), str(paths[0]))

    found = model.analyse(pixels, slices)
    results = {output: to_stored(found.mask[..., None], np.uint8)}
    if overlay:
        results[overlay] = saliency_pictures.overlay(found)
    if attention:
        results[attention] = saliency_pictures.attention_plot(found, slices)
    for path, result in results.items():
        write_photo(Path(path), Photo(result), FORMATS[Path(path).suffix.lower()], [*paths, picture], overwrite)
    return found
