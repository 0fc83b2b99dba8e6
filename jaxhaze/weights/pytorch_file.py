"""Reading PyTorch checkpoints without PyTorch, and without running anything that they name."""

import collections
import dataclasses
import io
import pickle
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from jaxhaze.errors import JaxhazeError

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGES = {"Float": "<f4", "Double": "<f8", "Half": "<f2", "Long": "<i8", "Int": "<i4", "Byte": "u1", "Bool": "?"}


@dataclasses.dataclass(frozen=True)
class _Storage:
    key: str
    dtype: str
    offset: int = 0


@dataclasses.dataclass(frozen=True)
class _Tensor:
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def read_checkpoint(path: Path) -> Any:
    """The saved object, with its dictionaries' tensors as NumPy arrays."""
    with path.open("rb") as file:
        try:
            is_zip = file.read(2) == b"PK"
            file.seek(0)
            return _with_arrays(*(_read_zip(file) if is_zip else _read_legacy(file)))
        except JaxhazeError as error:
            raise JaxhazeError(f"{path} {error}") from None
        except Exception as error:  # a broken pickle can fail in any way
            raise JaxhazeError(f"{path} is damaged or is not a PyTorch checkpoint") from error


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.dtypes: dict[str, str] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module in ("torch", "torch.cuda") and name.removesuffix("Storage") in _STORAGES:
            return _STORAGES[name.removesuffix("Storage")]
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda storage, offset, shape, strides, *_: _Tensor(storage, offset, tuple(shape), tuple(strides))
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        # Training scripts often save a score or a schedule beside the weights.
        if (module.split(".")[0], name) in _IGNORED:
            return lambda *_: _Ignored()
        raise JaxhazeError(f"holds a Python object ({module}.{name}), which is not run; save a state_dict instead")

    def persistent_load(self, saved_id: Any) -> _Storage:
        _, dtype, key, _location, _size, *view = saved_id
        self.dtypes[key] = dtype
        return _Storage(key, dtype, view[0][1] if view and view[0] else 0)


_IGNORED = {("numpy", "scalar"), ("numpy", "dtype"), ("_codecs", "encode"), ("collections", "Counter")}


class _Ignored:
    def __setstate__(self, state: object) -> None: ...


def _read_zip(file: IO[bytes]) -> tuple[Any, dict[str, bytes]]:
    with zipfile.ZipFile(file) as archive:
        (index,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        if sum(item.file_size for item in archive.infolist()) > 2**32:
            raise JaxhazeError("unpacks to more than 4 GiB, far more than any of these models")
        unpickler = _Unpickler(io.BytesIO(archive.read(index)))
        return unpickler.load(), {key: archive.read(f"{index[:-4]}/{key}") for key in unpickler.dtypes}


def _read_legacy(file: IO[bytes]) -> tuple[Any, dict[str, bytes]]:
    if _Unpickler(file).load() != _LEGACY_MAGIC:
        raise ValueError("wrong magic number")
    for _ in ("protocol", "system"):
        _Unpickler(file).load()
    unpickler = _Unpickler(file)
    saved, keys = unpickler.load(), _Unpickler(file).load()
    storages = {}
    for key in keys:
        size = int.from_bytes(file.read(8), "little") * np.dtype(unpickler.dtypes[key]).itemsize
        storages[key] = file.read(min(size, 2**32))
    return saved, storages


def _with_arrays(saved: Any, storages: dict[str, bytes], depth: int = 0) -> Any:
    # Weights lie at most two dictionaries deep. What is below them is optimiser state.
    if isinstance(saved, dict) and depth < 2:
        return {key: _with_arrays(value, storages, depth + 1) for key, value in saved.items()}
    if not isinstance(saved, _Tensor):
        return saved
    dtype = np.dtype(saved.storage.dtype)
    offset, strides = (
        (saved.storage.offset + saved.offset) * dtype.itemsize,
        [s * dtype.itemsize for s in saved.strides],
    )
    # This constructor refuses a view that reaches outside its buffer.
    array = np.ndarray(saved.shape, dtype, storages[saved.storage.key], offset, strides)
    if array.nbytes > len(storages[saved.storage.key]):
        raise ValueError("a tensor is larger than its storage")
    return array
