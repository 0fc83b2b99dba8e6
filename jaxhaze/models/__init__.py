"""Linen modules, and their construction from a config's `model` section."""

import dataclasses
import functools
import pkgutil
import typing
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import pydantic

from jaxhaze.errors import JaxhazeError
from jaxhaze.settings import Settings, parse

# By path, so that using one model does not import the others.
_MODELS: dict[str, str | type[nn.Module]] = {
    "dark_channel": "jaxhaze.models.dark_channel:DarkChannel",
    "dcpdn": "jaxhaze.models.dcpdn:Dcpdn",
    "dllf": "jaxhaze.models.dllf:Dllf",
    "dllf_lite": "jaxhaze.models.dllf_lite:DllfLite",
    "ipudn": "jaxhaze.models.ipudn:Ipudn",
    "ipudn_lite": "jaxhaze.models.ipudn_lite:IpudnLite",
}


def register(name: str, module: type[nn.Module]) -> None:
    """Lets configs and weights files name a model of your own, in this process."""
    if isinstance(_MODELS.get(name), str):
        raise JaxhazeError(f"{name} is one of jaxhaze's own models; choose another name")
    _MODELS[name] = module


def build(config: Mapping[str, Any]) -> Any:
    """Makes the module that `{"name": ..., field: value, ...}` describes."""
    fields = complete(config)
    return _module(fields.pop("name"))(**fields)


def finds_saliency(config: Mapping[str, Any]) -> bool:
    return "stack" in build(config).inputs


def complete(config: Mapping[str, Any]) -> dict[str, Any]:
    """Checks a model's config and fills in its defaults."""
    fields = dict(config)
    name = fields.pop("name", None)
    if not isinstance(name, str) or name not in _MODELS:
        raise JaxhazeError(f"unknown model {name!r}; this version has {', '.join(_MODELS)}")
    schema = _schema(_module(name))
    return {"name": name, **parse(schema, fields, "model.").model_dump()}


def _module(name: str) -> Any:
    entry = _MODELS[name]
    return pkgutil.resolve_name(entry) if isinstance(entry, str) else entry


@functools.cache
def _schema(module: type[nn.Module]) -> type[Settings]:
    hints = typing.get_type_hints(module, include_extras=True)
    fields: dict[str, Any] = {
        field.name: (hints[field.name], field.default)
        for field in dataclasses.fields(module)
        if field.name not in ("name", "parent")
    }
    return pydantic.create_model(module.__name__, __base__=Settings, **fields)
