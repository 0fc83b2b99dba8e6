import jax
import jax.numpy as jnp
import pytest
from helpers import ROOT

from jaxhaze.inference import traces


@pytest.fixture
def traced(tmp_path, monkeypatch):
    """Calls a new function as a new process would, and says whether it had to be traced."""
    monkeypatch.setenv("JAXHAZE_TRACES", str(tmp_path))

    def traced(identity="double", length=3):
        calls = []
        double = traces.remembered(lambda x: calls.append(x) or 2 * x, identity)
        assert jax.jit(double)(jnp.ones(length)).tolist() == [2] * length
        return bool(calls)

    return traced


def test_a_trace_is_reused_until_something_that_decides_it_changes(traced, monkeypatch):
    assert traced() and not traced()
    assert traced("another") and traced(length=4)
    with jax.default_matmul_precision("bfloat16"):
        assert traced()
    monkeypatch.setattr(traces, "_source", lambda: "edited")
    assert traced()


def test_a_damaged_trace_is_made_again(traced, tmp_path):
    traced()
    (path,) = tmp_path.glob("trace-*")
    path.write_bytes(path.read_bytes()[:-5])
    assert traced() and not traced()


def test_the_command_gives_the_same_picture_from_a_kept_trace(spawn, tmp_path):
    example = ROOT / "docs/example.jpg"
    for name in ("first.png", "second.png"):
        arguments = ("dehaze", example, "-o", tmp_path / name, "--set", "size=32", "--set", "steps=0")
        process = spawn("-m", "jaxhaze", *arguments, JAXHAZE_TRACES=str(tmp_path))
        assert process.wait() == 0, process.stdout.read()
    assert len(list(tmp_path.glob("trace-*"))) == 1
    assert (tmp_path / "first.png").read_bytes() == (tmp_path / "second.png").read_bytes()
