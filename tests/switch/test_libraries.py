"""Training with other libraries, and the benchmark of models, where those are installed."""

import os
import re
from unittest import mock

import pytest
import torch

import vsum
from bench import models
from bench.networks import NETWORKS, Training
from tests.support.commands import ROOT
from tests.support.functions import assert_same_bits
from vsum._switch import clipping

# The libraries take a GPU wherever there is one.
pytestmark = [pytest.mark.gpu] if torch.cuda.is_available() else []

# The first is the manual's, and the others are in tests/programs/libraries.
RECIPES = {
    "transformers": ["transformers", "accelerate"],
    "accelerate": ["accelerate"],
    "lightning": ["pytorch_lightning"],
    "geometric": ["torch_geometric"],
}


@pytest.fixture
def _isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ, HF_HUB_OFFLINE="1"), vsum.use_exact_reductions(False):
        yield


@pytest.mark.usefixtures("_isolated")
@pytest.mark.parametrize("kind", RECIPES)
def test_a_recipe_clips_exactly_and_repeats(kind, request):
    for name in RECIPES[kind]:
        library = pytest.importorskip(name)
        if name == "accelerate":  # which keeps its settings for the process
            request.addfinalizer(
                lambda state=library.state: state.AcceleratorState._reset_state(True)
            )
    if kind == "transformers":
        page = (ROOT / "docs/switch.md").read_text().split("## Recipes")[1]
        recipe = re.search(r"^```python\n(.*?)^```", page, re.M | re.S)[1]
    else:
        recipe = (ROOT / f"tests/programs/libraries/with_{kind}.py").read_text()
    runs = [{"__name__": "recipe"} for _ in range(2)]
    with mock.patch.object(clipping, "local_norm", wraps=clipping.local_norm) as norm:
        for names in runs:
            torch.manual_seed(0)
            exec(recipe, names)
    assert norm.called
    for pair in zip(*(names["model"].parameters() for names in runs), strict=True):
        assert_same_bits(*pair)


def test_the_benchmark_goes_on_after_a_failure(monkeypatch, capsys):
    def build(small):
        model, tokens = torch.nn.Embedding(4, 8), torch.arange(100) % 4
        return Training(model, lambda: model(tokens).square().mean())

    monkeypatch.setitem(NETWORKS, "absent", lambda small: __import__("no_such_library"))
    monkeypatch.setitem(NETWORKS, "table", build)
    monkeypatch.setattr("bench.overhead.RUNS", 1)
    with pytest.raises(SystemExit, match=r"vsum: these failed: absent$"):
        models.main(["absent", "table"])
    printed = capsys.readouterr().out
    assert "pip install" in printed
    assert re.search(r"^table( +[\d.]+ +[\d.]+× +yes){4}$", printed, re.M)
    assert not vsum.are_exact_reductions_enabled()
