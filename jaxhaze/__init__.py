"""Haze removal with JAX and Flax.

Names are imported on first use, so that importing jaxhaze is instant and starts no backend.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxhaze.data.synthesis import synthesize
    from jaxhaze.data.tfds_builder import prepare
    from jaxhaze.errors import JaxhazeError
    from jaxhaze.evaluation.score import evaluate
    from jaxhaze.export.verified import export_model
    from jaxhaze.inference.files import dehaze_files
    from jaxhaze.inference.loading import dehaze, load, saliency
    from jaxhaze.inference.model import Model
    from jaxhaze.inference.saliency import SaliencyModel
    from jaxhaze.inference.saliency_files import saliency_files
    from jaxhaze.training.presets import get_config
    from jaxhaze.training.run import train
    from jaxhaze.weights.convert import convert

__version__ = "0.5.0"

_HOMES = {
    "JaxhazeError": "errors",
    "Model": "inference.model",
    "SaliencyModel": "inference.saliency",
    "convert": "weights.convert",
    "dehaze": "inference.loading",
    "dehaze_files": "inference.files",
    "evaluate": "evaluation.score",
    "export_model": "export.verified",
    "get_config": "training.presets",
    "load": "inference.loading",
    "prepare": "data.tfds_builder",
    "saliency": "inference.loading",
    "saliency_files": "inference.saliency_files",
    "synthesize": "data.synthesis",
    "train": "training.run",
}

__all__ = [
    "JaxhazeError",
    "Model",
    "SaliencyModel",
    "convert",
    "dehaze",
    "dehaze_files",
    "evaluate",
    "export_model",
    "get_config",
    "load",
    "prepare",
    "saliency",
    "saliency_files",
    "synthesize",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxhaze' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaxhaze.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
