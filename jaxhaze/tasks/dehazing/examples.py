"""Random training examples, from each kind of record. `rendering` finishes them on the device."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence

import grain
import numpy as np

from jaxhaze.data import haze
from jaxhaze.data.augment import Augmentation, View, crops, draw_grade, view
from jaxhaze.data.haze import Atmosphere
from jaxhaze.data.pipeline import DataSettings, Example, stream
from jaxhaze.data.records import Arrays, Record, known_labels, of_kind
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.pixels import to_stored, to_unit
from jaxhaze.tasks.dehazing import rendering
from jaxhaze.tasks.dehazing.collage import collage
from jaxhaze.tasks.dehazing.fitted_haze import fit_labels


def examples(records: Sequence[Record], settings: DataSettings, size: int, seed: int) -> grain.MapDataset:
    """Mixes pairs and scenes by their numbers, and the scenes' atmospheres by weight. Real photos get their share."""
    streams, weights = list[grain.MapDataset](), list[float]()

    def add(index: int, chosen: list[Record], weight: float, make: Callable[..., Example], **fixed: object) -> None:
        make = functools.partial(make, augment=settings.augment, size=size, **fixed)
        streams.append(stream(chosen, functools.partial(_sometimes_grey, make, settings.augment.grey), seed, index))
        weights.append(weight)

    scenes, pairs, photos = of_kind(records, "scene"), of_kind(records, "pair"), of_kind(records, "fitted")
    for index, (_, atmosphere) in enumerate(sorted(settings.haze.items())):
        if (suited := list(filter(atmosphere.suits, scenes))) and atmosphere.weight:
            weight = atmosphere.weight * (len(suited) if settings.by_count else 1)
            add(index, suited, weight, from_scene, atmosphere=atmosphere, others=suited)
    if scenes and not streams:
        raise JaxhazeError("no atmosphere in data.haze applies to these scenes")
    if pairs:
        weight = sum(weights) * len(pairs) / len(scenes) if scenes else 1
        add(len(settings.haze), pairs, weight, from_pair, labels=known_labels(records))
    if photos:
        weight = sum(weights) * settings.real_share / (1 - settings.real_share) if weights else 1
        add(len(settings.haze) + 1, photos, weight, from_photo)
    samples = {name: x for each in streams for name, x in each[0].items()}
    blank = {name: x if name == "weather" else np.zeros_like(x) for name, x in samples.items()}
    # Examples of every kind need the same entries to share a batch.
    return grain.MapDataset.mix(streams, weights).map(functools.partial(operator.or_, blank))


def _sometimes_grey(make: Callable[..., Example], chance: float, record: Record, rng: np.random.Generator) -> Example:
    example = make(record, rng)
    return example | {"grey": np.array(rng.random() < chance)} if chance else example


def with_fitted_labels(record: Record) -> Record:
    if record.kind != "fitted":
        return record
    return dataclasses.replace(record, read=functools.partial(_read_and_fit, record))


def _read_and_fit(record: Record) -> Arrays:
    arrays = record.read()
    return {"hazy": arrays["hazy"], **fit_labels(arrays["hazy"], arrays["disparity"])}


def from_scene(
    record: Record,
    rng: np.random.Generator,
    atmosphere: Atmosphere,
    augment: Augmentation,
    size: int,
    others: Sequence[Record],
) -> Example:
    """A crop, its depth, and the numbers of its weather. A collage takes its front from `others`."""
    arrays = record.read()
    framing = augment.model_copy(update={"window": atmosphere.window}) if atmosphere.window else augment
    distances, disparity = haze.distances(arrays, atmosphere)
    tries = [crops([arrays["clear"], distances], size, framing, rng) for _ in range(atmosphere.palest_of)]
    scene, depth = max(tries, key=lambda crop: crop[0].min()) if tries[1:] else tries[0]
    if augment.collage and rng.random() < augment.collage:
        other = others[int(rng.integers(len(others)))].read()
        front, front_depth = view([other["clear"], other["depth"]], size, augment, rng)
        scene, depth = to_unit(scene), to_unit(depth)
        # One less the disparity orders things as depth does, which is all that a collage needs.
        scene, depth = collage((front, front_depth), (scene, 1 - depth if disparity else depth), rng, augment.lace)
        depth = 1 - depth if disparity else depth
    grade = draw_grade(augment.recolour * atmosphere.recolour, rng)
    weather = haze.draw(atmosphere, rng, rendering.PLANES, float(arrays["metres"]), disparity)
    example = {
        "crop": to_stored(scene, np.uint8),
        "map": to_stored(depth, np.uint16),
        "weather": rendering.packed((grade, weather)),
        "is_scene": np.array(True),
    }
    # The device skips these two costly steps if no example asks for them.
    if any(atmosphere.noise):
        example["seed"] = np.array(rng.integers(2**31), np.int32)
    if augment.sharpen_depth:
        example["sharpen"] = np.array(not record.indoor)
    return example


def from_pair(
    record: Record, rng: np.random.Generator, augment: Augmentation, size: int, labels: frozenset[str]
) -> Example:
    arrays = record.read()
    names = ["hazy", "clear", *labels & {"transmission"}]
    example = dict(zip(names, crops([arrays[name] for name in names], size, augment, rng), strict=True))
    example |= {name: arrays[name] for name in labels & {"light"}}
    return {name: to_stored(x, np.uint16) for name, x in example.items()}


def from_photo(record: Record, rng: np.random.Generator, augment: Augmentation, size: int) -> Example:
    """A crop of a real hazy photo, with its fitted transmission and light."""
    arrays = record.read()
    drawn = View.draw(arrays["hazy"], size, augment, rng)
    tone, saturation, gains = draw_grade(augment.recolour, rng)
    return {
        "crop": to_stored(drawn.of(arrays["hazy"], size), np.uint8),
        "map": to_stored(drawn.of(arrays["transmission"], size), np.uint16),
        "fitted_light": drawn.of(arrays["light"], rendering.PLANES[0]),
        "grade": rendering.packed((tone, saturation, gains * rng.uniform(*augment.exposure))),
        "is_photo": np.array(True),
    }
