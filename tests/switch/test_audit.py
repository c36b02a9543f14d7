"""`vsum.audit()` says who rounded each sum, finds what varies, and changes nothing."""

import itertools
import json
import random
import re
import sys

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import vsum
from tests.support.commands import ROOT
from tests.support.functions import assert_same_bits
from tests.support.switch import every_warning
from vsum._audit import summing
from vsum._switch import dispatcher

ticks = itertools.count()
planted = torch.library.Library("planted", "DEF")


def plant(function):
    planted.define(f"{function.__name__}(Tensor x) -> Tensor")
    planted.impl(function.__name__, function, "CompositeExplicitAutograd")
    return getattr(torch.ops.planted, function.__name__)


@plant
def flickers(x):
    """Only the sign of a zero changes, which `==` would miss."""
    return x.mul(0).copysign(next(ticks) % 2 - 0.5)


@plant
def draws(x):
    return x + torch.rand_like(x)


@plant
def misbehaves(x):
    return x.add_(1) * random.random()


@plant
def multiplies(x):
    return x @ x


class FlickersBackward(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, gradient):
        return gradient + flickers(gradient)


class Culprit(nn.Module):
    def forward(self, x):
        return FlickersBackward.apply(x)


class Network(nn.Module):
    """It draws numbers, keeps running statistics, and has operators with scratch results."""

    def __init__(self):
        super().__init__()
        self.embedding, self.norm = nn.Embedding(9, 16), nn.BatchNorm1d(6)
        self.convolution, self.recurrent = nn.Conv1d(6, 6, 3, padding=1), nn.LSTM(16, 16)
        self.attention = nn.TransformerEncoderLayer(16, 2, 16, dropout=0.1, batch_first=True)

    def forward(self, tokens):
        x = F.rrelu(self.norm(self.convolution(self.embedding(tokens))), training=True)
        return checkpoint(self.attention, self.recurrent(x)[0], use_reentrant=False)


def train(device):
    torch.manual_seed(0)
    model, own = Network().to(device), torch.Generator(device).manual_seed(1)
    optimizer = torch.optim.Adam(model.parameters(), foreach=True)
    for _ in range(2):
        tokens = torch.randint(9, (4, 6), generator=own, device=device)
        F.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
    later = torch.rand(3, device=device), torch.rand(3, generator=own, device=device)
    return [*model.state_dict().values(), *later]


def row_of(report, operator):
    (row,) = (each for each in str(report).splitlines() if each.startswith(f"{operator}  "))
    return re.split(r"  +", row)[1:]


def advice_of(report):
    return " ".join(json.loads(report.to_json())["advice"])


def test_a_model_that_repeats_is_unchanged_and_has_nothing_that_varies(device):
    with vsum.use_exact_reductions(), torch.backends.cudnn.flags(True, deterministic=True):
        right = train(device)
        with vsum.audit() as report:
            audited = train(device)
    for pair in zip(audited, right, strict=True):
        assert torch.equal(*pair)
    assert report.varying == set()
    assert {"aten::embedding_dense_backward", "aten::nll_loss_forward"} <= report.exact
    assert {"aten::mm", "aten::convolution_backward", "aten::native_layer_norm"} <= report.inexact
    assert not report.exact & report.inexact
    assert "add --layers" in advice_of(report)
    assert "could not be run again" not in advice_of(report)


def test_with_layers_a_transformer_is_exact_throughout(device):
    model = nn.TransformerEncoderLayer(16, 2, 16, batch_first=True).to(device)
    with vsum.use_exact_reductions(layers=True), vsum.audit() as report:
        model(torch.randn(2, 5, 16, device=device)).square().mean().backward()
    assert report.inexact == report.varying == set()
    assert {"aten::mm", "aten::native_layer_norm_backward"} <= report.exact
    assert "--layers" not in advice_of(report)


def test_a_planted_operator_is_traced_to_its_line_and_module(device):
    model = nn.Sequential(nn.Linear(4, 4), Culprit(), nn.Tanh()).to(device)
    with vsum.audit() as report:
        for _ in range(3):
            model(torch.ones(4, device=device)).sum().backward()
    assert report.varying == {"planted::flickers"}
    calls, changed, place = row_of(report, "planted::flickers")
    assert (calls, changed) == ("3", "in 3")
    line = FlickersBackward.forward.__code__.co_firstlineno + 2
    assert re.fullmatch(rf"backward of \S*test_audit.py:{line} in Culprit", place)
    assert str(report).splitlines()[1].startswith("planted::flickers")
    assert "Replace the call" in advice_of(report)


def test_a_place_is_the_first_call_that_varied():
    with vsum.audit() as report:
        flickers(torch.ones(0))
        line = sys._getframe().f_lineno + 1
        flickers(torch.ones(1))
    assert row_of(report, "planted::flickers")[:2] == ["2", "in 1"]
    assert row_of(report, "planted::flickers")[2].endswith(f"test_audit.py:{line}")


@pytest.mark.gpu
def test_atomics_vary_until_the_switch_is_on():
    index = torch.randint(8, (1 << 20,), device="cuda")
    x = torch.randn(1 << 20, device="cuda")
    for mode in False, True:
        with vsum.use_exact_reductions(mode), vsum.audit() as report:
            torch.zeros(8, device="cuda").index_add_(0, index, x)
        name = {"aten::index_add_"}
        assert (report.exact, report.varying) == ((name, set()) if mode else (set(), name))
        assert ("--deterministic" in advice_of(report)) != mode


@pytest.mark.gpu
def test_a_graphs_capture_holds_only_the_programs_calls():
    x, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    with vsum.audit() as report, torch.cuda.graph(graph):
        total = x.add_(1).sum()
    graph.replay()
    assert total.item() == 4
    assert row_of(report, "aten::sum")[2] == "not tried"


def test_another_librarys_operator_leaves_no_trace(device):
    def program():
        torch.manual_seed(0)
        random.seed(0)
        x = torch.ones(3, 3, device=device)
        with torch.autocast(device, torch.bfloat16):
            product = multiplies(x)
        return draws(x), misbehaves(x), x, product, torch.tensor(random.random())

    right = program()
    with vsum.audit() as report:
        audited = program()
    for pair in zip(audited, right, strict=True):
        assert_same_bits(*pair)
    assert report.varying == {"planted::misbehaves"}


def test_a_call_that_the_switch_hands_back_is_torchs_every_time(device):
    x = torch.ones(5, device=device)
    with vsum.use_exact_reductions(), every_warning(), vsum.audit() as report:
        x.norm(3), x.norm(2), x.norm(3), x.dist(x, 3), x.sum()
    assert report.exact == {"aten::linalg_vector_norm", "aten::sum"}
    assert report.inexact == {"aten::linalg_vector_norm", "aten::dist"}
    rows = json.loads(report.to_json())["operators"]
    assert [each["calls"] for each in rows if "norm" in each["operator"]] == [2, 1]
    assert "only norms of order 1 and 2 are exact" in advice_of(report)


def test_with_the_switch_off_every_sum_is_torchs():
    with vsum.audit() as report:
        torch.ones(3).sum()
    assert (report.exact, report.inexact) == (set(), {"aten::sum"})
    assert "The switch was off" in advice_of(report)
    assert not vsum.are_exact_reductions_enabled()


def test_calls_that_round_no_sum_are_left_out(device):
    x, index = torch.ones(4, device=device), torch.arange(4, device=device)
    with vsum.use_exact_reductions(), vsum.audit() as report:
        index.sum(), index.cumsum(0), index.bincount(), x.norm(float("inf"))
        x.scatter(0, index, x), x.scatter_reduce(0, index, x, "amax"), x.index_put((index,), x)
        F.mse_loss(x, x, reduction="none"), torch.ones(3, device="meta").sum()
    assert report.exact == report.inexact == report.varying == set()


def test_sums_that_vsum_lacks(device):
    x = torch.rand(4, 3, device=device)
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(3, 3)).to(device)
    with vsum.use_exact_reductions(), vsum.audit() as report:
        torch.cdist(x, x), torch.pdist(x), layer.weight, x.to_sparse().sum()
    names = {"aten::_cdist_forward", "aten::_pdist_forward", "aten::_weight_norm_interface"}
    assert report.inexact == {*names, "aten::sum"}
    assert "vsum has no exact form of" in advice_of(report)


def test_inference_mode_shows_the_same_operators(device):
    model, tokens = Network().to(device).eval(), torch.zeros(2, 6, dtype=torch.long, device=device)
    found = []
    for mode in torch.no_grad, torch.inference_mode:
        torch.manual_seed(0)
        with mode(), vsum.use_exact_reductions(), vsum.audit() as report:
            result = model(tokens).nanmean()
        found.append((report.exact, report.inexact, report.varying, result.item()))
    assert found[0] == found[1]
    assert "aten::nansum" in report.exact


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_autocast_and_conjugates_reach_an_operators_steps(device, mode):
    x = torch.randn(3, 3, device=device)

    def program():
        with mode(), torch.autocast(device, torch.bfloat16):
            yield torch.linalg.matrix_power(x, 2)
            yield torch.cdist(x, x, compute_mode="use_mm_for_euclid_dist")
            yield F.bilinear(x, x, x[None])
            yield F.scaled_dot_product_attention(x, x, x)
            yield torch.linalg.pinv(torch.complex(x, x.T))

    right = list(program())
    with vsum.audit():
        audited = list(program())
    for pair in zip(audited, right, strict=True):
        assert_same_bits(*pair)


@pytest.mark.parametrize("layers", [False, True])
def test_compiled_code_stays_compiled(layers):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    function = torch.compile(lambda x: (x @ x).sum(0), backend=backend, fullgraph=True)
    with vsum.use_exact_reductions(layers=layers), vsum.audit() as report:
        function(torch.ones(3, 3))
    assert (len(graphs), report.exact | report.inexact) == (1, {"aten::sum", "aten::mm"})
    assert report.inexact == (set() if layers else {"aten::mm"})
    assert "TORCH_COMPILE_DISABLE" in advice_of(report)


def test_errors_and_other_modes_see_one_call():
    x = torch.ones(2, 3)
    with FlopCounterMode(display=False) as counter, vsum.audit() as report:
        x @ x.T
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            x @ x
    assert counter.get_total_flops() == 2 * 2 * 2 * 3
    assert row_of(report, "aten::mm")[:3] == ["1", "torch", "no"]


def test_the_table_of_sums_has_every_operator_of_the_switch():
    names = [*dispatcher.whole_operators(), *dispatcher.composite_operators()]
    names += [name for name in dispatcher.layer_operators() if name != "aten::glu"]  # no sum
    assert not [name for name in names if not summing.kind_of(name.partition(".")[0])]


def test_the_docs_list_the_table_of_sums():
    section = (ROOT / "docs/audit.md").read_text().partition("\n## Operators that sum")[2]
    rows = dict(re.findall(r"^\| (.*?) \| (`.*) \|$", section, re.M))
    assert list(rows) == list(summing.KINDS)
    for kind, examples in rows.items():
        for name in re.findall(r"`(\S+)`", examples):
            library, _, operator = name.rpartition("::")
            assert hasattr(getattr(torch.ops, library or "aten"), operator), name
            assert summing.kind_of(f"{library or 'aten'}::{operator}") == kind, name
