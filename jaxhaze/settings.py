"""Checked settings: the base of every config section."""

from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

import pydantic

from jaxhaze.errors import JaxhazeError

#: The least and the most of something that is drawn at random.
Range: TypeAlias = tuple[float, float]


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


SettingsT = TypeVar("SettingsT", bound=pydantic.BaseModel)


def parse(kind: type[SettingsT], values: Mapping[str, Any], prefix: str = "") -> SettingsT:
    """Checks `values`, and names each bad key in one line."""
    try:
        return kind.model_validate(values)
    except pydantic.ValidationError as error:
        problems = []
        for problem in error.errors():
            key = prefix + ".".join(map(str, problem["loc"]))
            unknown = problem["type"] == "extra_forbidden"
            reason = problem["msg"].removeprefix("Value error, ")
            problems.append(f"unknown config key {key}" if unknown else f"config {key}".strip() + f": {reason}")
        raise JaxhazeError("; ".join(problems)) from None
