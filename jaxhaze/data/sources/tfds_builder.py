"""Packing any data set that jaxhaze reads as TFDS, in sharded ArrayRecord files."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from PIL import Image

from jaxhaze.data.records import LABELS, Record
from jaxhaze.data.sources import open_data
from jaxhaze.data.sources.pair_check import check_pairs
from jaxhaze.data.sources.tfds_source import NO_DISPARITY
from jaxhaze.errors import JaxhazeError
from jaxhaze.media.atomic import keep_private
from jaxhaze.media.files import PathName, is_remote
from jaxhaze.media.pixels import to_stored, to_unit


def prepare(data: PathName, name: str, data_dir: str | None = None, *, disparity: bool = False) -> str:
    """Builds the TFDS set `name` under `data_dir` (by default TFDS's own), and returns its folder."""
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise JaxhazeError(f"a TFDS name has lower-case letters, digits and underscores, unlike {name!r}")
    records = open_data(data, disparity)
    if len({record.kind for record in records}) > 1:
        raise JaxhazeError(f"{data} mixes pairs, pictures with depth or hazy photos; prepare each kind on its own")
    check_pairs(records)
    named = type(name, (RecordsBuilder,), {"name": name, "__module__": __name__}, skip_registration=True)
    builder = named(records, data_dir=data_dir, file_format="array_record")
    if builder.is_prepared():
        raise JaxhazeError(f"{builder.data_dir} exists; remove it or choose another name")
    if not is_remote(builder.data_dir):
        folder = Path(builder.data_dir).parent
        folder.mkdir(parents=True, exist_ok=True)
        keep_private(folder, [data])
    try:
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    except RuntimeError as error:  # ArrayRecord's, for every failure of the disk
        raise JaxhazeError(f"cannot write {builder.data_dir} ({str(error).partition(';')[0]})") from None
    return builder.data_dir


class RecordsBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """One split, "train", in the order of the names and scenes listed in the metadata."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, records: Sequence[Record], **options: Any) -> None:
        self._records = records
        super().__init__(**options)

    def _info(self) -> tfds.core.DatasetInfo:
        def tensor(*shape: int | None, dtype: type = np.float32) -> tfds.features.Tensor:
            return tfds.features.Tensor(shape=shape, dtype=dtype, encoding="zlib" if None in shape else "none")

        features = {"clear": tfds.features.Image()}
        if (first := self._records[0]).kind in ("stack", "rgbd"):
            features = {"image": tfds.features.Image()}
            if first.labels:
                features["mask"] = tfds.features.Image(shape=(None, None, 1))
            features |= (
                {"stack": tensor(None, None, None, 3, dtype=np.uint8)}
                if first.kind == "stack"
                else {"depth": tensor(None, None, 1)}
            )
        elif first.kind == "fitted":
            features = {"hazy": tfds.features.Image(), "disparity": tensor(None, None, 1)}
        elif first.kind == "scene":
            features |= {"depth": tensor(None, None, 1), "disparity": tensor(None, None, 1), "metres": tensor()}
        else:
            features["hazy"] = tfds.features.Image()
            if all(record.labels == LABELS for record in self._records):
                features |= {"transmission": tensor(None, None, 1), "light": tensor(1, 1, 3)}
        return tfds.core.DatasetInfo(
            builder=self,
            description="Pictures for training and scoring, prepared by jaxhaze.",
            features=tfds.features.FeaturesDict(features),
            metadata=tfds.core.MetadataDict(),
            disable_shuffling=True,
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        self.info.metadata["light_fields"] = self._records[0].task == "saliency"
        self.info.metadata["records"] = [[r.name, r.scene, r.indoor] for r in self._records]
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        for index, record in enumerate(self._records):
            arrays = {"disparity": NO_DISPARITY} | record.read()
            yield index, {name: _encoded(name, arrays[name]) for name in self.info.features}


def _encoded(name: str, array: np.ndarray) -> Any:
    if name == "stack":
        return array
    return _png(array) if name in ("clear", "hazy", "image", "mask") else to_unit(array)


def _png(pixels: np.ndarray) -> io.BytesIO:
    # TFDS needs TensorFlow to encode an array, but takes an encoded file as it is.
    file = io.BytesIO()
    pixels = to_stored(pixels, np.uint8)
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, "png", compress_level=3)
    file.seek(0)
    return file
