import ast
import runpy

from helpers import ROOT

# Each may import only those before it.
LAYERS = "errors user_code arrays settings cpu resources physics resample metrics losses media models data weights"
LAYERS = [*LAYERS.split(), "inference", "tasks", "loading", "evaluation", "training", "export", "cli", "__main__"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{name.name}".split(".") for name in node.names)
        elif isinstance(node, ast.Import):
            yield from (name.name.split(".") for name in node.names)


def test_imports_point_one_way():
    for path in set(ROOT.glob("jaxhaze/**/*.py")) - {ROOT / "jaxhaze/__init__.py"}:
        layer = path.relative_to(ROOT).with_suffix("").parts[1]
        for name in imports(path):
            assert name[0] != "jaxhaze" or not name[1:] or LAYERS.index(name[1]) <= LAYERS.index(layer), (path, name)


def test_the_trainer_and_the_evaluation_know_no_model_and_no_task():
    particular = {"dehazing", "saliency", "dark_channel", "dcpdn", "dllf", "gunet", "ipudn", "ipudn_lite"}
    for path in (*ROOT.glob("jaxhaze/training/*.py"), *ROOT.glob("jaxhaze/evaluation/**/*.py")):
        assert not any(particular.intersection(name) for name in imports(path)), path


def test_the_api_reference_is_current():
    builder = runpy.run_path(str(ROOT / "docs/build_api.py"))
    assert builder["page"]() == builder["PAGE"].read_text("utf-8"), "run: python docs/build_api.py"
