"""Writes api.md from the docstrings: python docs/build_api.py. A test fails if the page is out of date."""

import ast
import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jaxhaze

PAGE = Path(__file__).with_name("api.md")

# What the functions above return or take, and so belongs to the interface too.
TYPES = (
    "jaxhaze.evaluation.results:Evaluation",
    "jaxhaze.evaluation.results:Comparison",
    "jaxhaze.inference.engines.engine:Result",
    "jaxhaze.inference.saliency_pictures:SaliencyResult",
    "jaxhaze.models.dehazer:Dehazed",
    "jaxhaze.models.dehazer:Dehazer",
    "jaxhaze.training.objective:Term",
    "jaxhaze.weights.file:Weights",
)

# The sections of a config.
SETTINGS = (
    "jaxhaze.training.config:Config",
    "jaxhaze.training.config:Stage",
    "jaxhaze.training.config:Patches",
    "jaxhaze.training.optimizers:OptimizerSettings",
    "jaxhaze.data.pipeline:DataSettings",
    "jaxhaze.data.augment:Augmentation",
)


def page() -> str:
    public = {name: getattr(jaxhaze, name) for name in sorted(jaxhaze.__all__, key=str.lower)}
    parts = ["# API reference", "This page is built from the docstrings by `python docs/build_api.py`.", "## jaxhaze"]
    parts += [text for name, thing in public.items() if not inspect.ismodule(thing) for text in entry(name, thing)]
    for module in filter(inspect.ismodule, public.values()):
        parts += [f"## {module.__name__}", prose(module)]
        parts += [
            text for name in module.__all__ for text in entry(f"{module.__name__[8:]}.{name}", getattr(module, name))
        ]
    for title, paths, describe in (("Types", TYPES, entry), ("Config keys", SETTINGS, settings)):
        parts += [
            f"## {title}",
            *(text for path in paths for text in describe(path.split(":")[1], pkgutil.resolve_name(path))),
        ]
    return "\n\n".join(parts) + "\n"


def entry(name: str, thing: Any, level: str = "###") -> Iterator[str]:
    yield f"{level} {name}"
    if inspect.isclass(thing):
        yield f"`from {'jaxhaze' if name in jaxhaze.__all__ else thing.__module__} import {name}`"
    else:
        yield textwrap.fill(name + arguments(thing), 116, initial_indent=" " * 4, subsequent_indent=" " * 8)
    yield prose(thing)
    for node in source(thing).body if inspect.isclass(thing) else ():
        is_method = isinstance(node, ast.FunctionDef) and ast.get_docstring(node)
        if is_method and (node.name == "__call__" or node.name[0] != "_") and callable(getattr(thing, node.name)):
            yield from entry(f"{name}.{node.name}", getattr(thing, node.name), "####")


def settings(name: str, section: Any) -> Iterator[str]:
    """A field's meaning is the `#:` comment above it."""
    comments = re.findall(r"((?: +#: .*\n)*) {4}(\w+): ", inspect.getsource(section))
    meanings = {key: " ".join(lines.replace("#:", "").split()) for lines, key in comments}
    rows = ["| Key | Default | Meaning |", "|---|---|---|"]
    for key, field in section.model_fields.items():
        default = "Required" if field.is_required() else f"`{field.default!r}`" if len(repr(field.default)) < 30 else ""
        rows.append(f"| `{key}` | {default} | {meanings[key]} |")
    yield from (f"### {name}", prose(section), "\n".join(rows))


def source(thing: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]


def arguments(function: Any) -> str:
    signature = source(function).args
    signature.args = [argument for argument in signature.args if argument.arg != "self"]
    for node in ast.walk(signature):
        if isinstance(node, ast.arg):
            node.annotation = None
    return f"({ast.unparse(signature)})"


def prose(thing: Any) -> str:
    """The docstring as Markdown."""
    if not (text := inspect.cleandoc(thing.__doc__ or "")):
        raise ValueError(f"{thing} has no docstring")
    text = re.sub(r"(?m)^ {4}(\w+): ", r"- `\1`: ", text)
    text = re.sub(r"(?m)^(Args|Attributes):$", lambda match: match[0].replace("Args", "Arguments") + "\n", text)
    text = re.sub(r"(?m)^Returns:\n +", "Returns: ", text)
    return re.sub(r"(?s)>>> .*", r"```pycon\n\g<0>\n```", re.sub(r"(?m)^ {4,8}", "  ", text))


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
