"""Writes PyTorch's two checkpoint formats without PyTorch, and makes the parity tests' inputs."""

import collections
import csv
import io
import pickle
import sys
import types
import zipfile
import zlib
from pathlib import Path
from unittest import mock

import numpy as np

PARITY = Path(__file__).parent / "parity"


def parity_tensors(model):
    with (PARITY / f"{model}_tensors.csv").open() as table:
        return {
            row["name"]: np.random.RandomState(zlib.crc32(row["name"].encode()) ^ 1)
            .uniform(float(row["low"]), float(row["high"]), [int(side) for side in row["shape"].split("x")])
            .astype("float32")
            for row in csv.DictReader(table)
        }


def parity_image(height, width):
    rng = np.random.RandomState(1)
    image = sum(np.kron(rng.uniform(size=(height // s, width // s, 3)), np.ones((s, s, 1))) for s in (1, 4, 32)) / 3
    return (np.round(image * 255) / 255).astype("float32")


def ipudn_checkpoint():
    checkpoint = {"epoch": 3, "score": np.float64(21.5)}
    for name, tensor in parity_tensors("ipudn").items():
        network, key = name.split("/")
        checkpoint.setdefault(network, collections.OrderedDict())[key] = tensor
    checkpoint["modelt"]["model.norm0.num_batches_tracked"] = np.array(7)
    checkpoint["modelt"]["model.sub_mean.weight"] = np.ones((3, 3, 1, 1), "float32")
    return checkpoint


def save(saved, path, legacy=False):
    torch, utils = types.ModuleType("torch"), types.ModuleType("torch._utils")
    for module, name in ((torch, "FloatStorage"), (torch, "LongStorage"), (utils, "_rebuild_tensor_v2")):
        setattr(module, name, type(name, (), {"__module__": module.__name__}))
    storages = []

    class Pickler(pickle.Pickler):
        def reducer_override(self, x):
            if not isinstance(x, np.ndarray):
                return NotImplemented
            storages.append(x.copy())
            strides = tuple(stride // x.itemsize for stride in storages[-1].strides)
            return utils._rebuild_tensor_v2, (range(len(storages)), 0, x.shape, strides, False, {})

        def persistent_id(self, x):
            if not isinstance(x, range):
                return None
            kind = torch.FloatStorage if storages[x[-1]].dtype == "float32" else torch.LongStorage
            return ("storage", kind, str(x[-1]), "cuda:0", storages[x[-1]].size, *[None] * legacy)

    index = io.BytesIO()
    with mock.patch.dict(sys.modules, {"torch": torch, "torch._utils": utils}):
        Pickler(index, protocol=2).dump(saved)
    if legacy:
        with open(path, "wb") as file:
            for part in (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}):
                pickle.dump(part, file, protocol=2)
            file.write(index.getvalue())
            pickle.dump([str(key) for key in range(len(storages))], file, protocol=2)
            for storage in storages:
                file.write(storage.size.to_bytes(8, "little") + storage.tobytes())
    else:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("archive/data.pkl", index.getvalue())
            for key, storage in enumerate(storages):
                archive.writestr(f"archive/data/{key}", storage.tobytes())
    return path
