"""Packing any data set that jaxhaze reads as TFDS, in sharded ArrayRecord files."""

import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image

from jaxhaze.data.records import LABELS, Record
from jaxhaze.data.sources import open_data
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.files import PathName
from jaxhaze.media.pixels import convert, to_unit


def prepare(data: PathName, name: str, data_dir: str | None = None, *, disparity: bool = False) -> str:
    """Builds the TFDS set `name` under `data_dir` (by default TFDS's own), and returns its folder."""
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise JaxhazeError(f"a TFDS name has lower-case letters, digits and underscores, unlike {name!r}")
    records = open_data(data, disparity)
    if len({record.paired for record in records}) > 1:
        raise JaxhazeError(f"{data} has both pairs and pictures with depth; prepare each on its own")
    named = type(name, (HazeBuilder,), {"name": name, "__module__": __name__}, skip_registration=True)
    builder = named(records, data_dir=data_dir, file_format="array_record")
    if builder.is_prepared():
        raise JaxhazeError(f"{builder.data_dir} exists; remove it or choose another name")
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    return builder.data_dir


class HazeBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """One split, "train", in the order of the names and scenes listed in the metadata."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, records: Sequence[Record], **options: Any) -> None:
        self._records = records
        super().__init__(**options)

    def _info(self) -> tfds.core.DatasetInfo:
        def tensor(*shape: int | None) -> tfds.features.Tensor:
            return tfds.features.Tensor(shape=shape, dtype=np.float32, encoding="zlib" if None in shape else "none")

        features = {"clear": tfds.features.Image()}
        if not self._records[0].paired:
            features |= {"depth": tensor(None, None, 1), "metres": tensor()}
        else:
            features["hazy"] = tfds.features.Image()
            if all(record.labels == LABELS for record in self._records):
                features |= {"transmission": tensor(None, None, 1), "light": tensor(1, 1, 3)}
        return tfds.core.DatasetInfo(
            builder=self,
            description="Pictures for training and scoring dehazers, prepared by jaxhaze.",
            features=tfds.features.FeaturesDict(features),
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        self.info.metadata["records"] = [[r.name, r.scene, r.indoor] for r in self._records]
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for index, record in enumerate(self._records):
            arrays = record.read()
            yield (
                index,
                {k: _png(arrays[k]) if k in ("clear", "hazy") else to_unit(arrays[k]) for k in self.info.features},
            )


def _png(pixels: np.ndarray) -> io.BytesIO:
    # TFDS needs TensorFlow to encode an array, but takes an encoded file as it is.
    file = io.BytesIO()
    Image.fromarray(convert(pixels, np.uint8)).save(file, "png", compress_level=3)
    file.seek(0)
    return file
