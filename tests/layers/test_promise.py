"""A sample's bits do not depend on its batch, nor a gradient's on order or threads."""

import contextlib

import pytest
import torch
from torch import nn
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.nn import functional

import vsum
from tests.support.functions import assert_same_bits
from tests.support.layers import exact_layers
from tests.support.switch import every_warning, overload_of
from tests.support.tensors import noise, workers
from vsum._switch import are_layers_exact
from vsum._switch.dispatcher import even_operators, layer_operators


def transformer():
    layer = nn.TransformerEncoderLayer(24, 4, 50, 0, "gelu", batch_first=True)
    return nn.TransformerEncoder(layer, 2), (9, 24)


def perceptron():
    steps = [nn.SiLU(), nn.RMSNorm(70), nn.Softplus(), nn.Mish(), nn.ELU(), nn.Sigmoid(), nn.GLU()]
    return nn.Sequential(nn.Linear(300, 70), *steps, nn.Linear(35, 7), nn.LogSoftmax(-1)), (300,)


def images():
    return nn.Sequential(
        *(nn.Conv2d(3, 6, 3, 2, 1), nn.BatchNorm2d(6), nn.GELU("tanh")),
        *(nn.Conv2d(6, 6, 3, groups=3), nn.GroupNorm(2, 6), nn.Tanh()),
        *(nn.ConvTranspose2d(6, 5, 2, 2), nn.InstanceNorm2d(5, affine=True), nn.Softmax2d()),
    ), (3, 11, 13)


MODELS = [transformer, perceptron, images]


def made(kind, device, dtype=torch.float32):
    torch.manual_seed(0)
    model, shape = kind()
    return model.to(device, dtype), torch.randn(13, *shape).to(device, dtype)


def gradients(model, x, weights):
    model.zero_grad()
    (model(x) * weights).sum().backward()
    return torch.cat([each.grad.flatten() for each in model.parameters()])


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "autocast"])
@pytest.mark.parametrize("kind", MODELS)
def test_a_sample_alone_and_in_any_batch(device, kind, precision):
    model, x = made(kind, device, torch.bfloat16 if precision == "bfloat16" else torch.float32)
    model.eval()
    with torch.inference_mode(), torch.autocast(device, enabled=precision == "autocast"):
        theirs = model(x)
        with exact_layers(), every_warning() as warnings:
            whole = model(x)
            for size in 1, 5:
                assert_same_bits(torch.cat([model(each) for each in x.split(size)]), whole)
    assert not [each for each in warnings if each.startswith("vsum")]
    tolerance = 3e-3 if precision == "float32" else 0.1
    torch.testing.assert_close(whole.to(theirs), theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("kind", MODELS)
def test_gradients_in_any_order_and_on_any_threads(device, kind):
    model, x = made(kind, device)
    weights, order = torch.randn_like(model(x)), torch.randperm(len(x))
    theirs = gradients(model, x, weights)
    assert not torch.equal(gradients(model, x[order], weights[order]), theirs)
    with exact_layers():
        ours = gradients(model, x, weights)
        with workers(device, 3):
            assert_same_bits(gradients(model, x[order], weights[order]), ours)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=theirs.abs().max().item() / 300)


@pytest.mark.parametrize("training", [False, True])
def test_padding_changes_no_bit(device, training):
    model, x = made(transformer, device)
    lengths = torch.arange(32, device=device) % 9 + 1
    x = torch.randn(32, 40, 24, device=device)
    with exact_layers(), torch.set_grad_enabled(training):
        padding = torch.arange(40, device=device) >= lengths[:, None]
        padded = model.train(training)(x, src_key_padding_mask=padding)
        for i in 0, 4, 8:
            assert_same_bits(model(x[i : i + 1, : i + 1])[0], padded[i, : i + 1])


@pytest.mark.parametrize("name", ["Bert", "Llama"])
def test_the_models_of_transformers(device, name):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "intermediate_size": 50, "num_attention_heads": 4}
    config = getattr(transformers, f"{name}Config")(vocab_size=99, num_hidden_layers=2, **sizes)
    model = transformers.AutoModel.from_config(config).to(device).eval()
    tokens = torch.randint(99, (7, 20), device=device)
    mask = torch.arange(20, device=device) < torch.arange(7, device=device)[:, None] * 3 + 1
    with exact_layers(), torch.no_grad():
        padded = model(tokens, attention_mask=mask).last_hidden_state
        for i, length in enumerate(mask.sum(1).tolist()):
            alone = model(tokens[i : i + 1, :length]).last_hidden_state
            assert_same_bits(alone[0], padded[i, :length])


@pytest.mark.gpu
def test_long_sequences_go_in_pieces():
    q, k, v = torch.randn(3, 1, 4, 12_000, 8, device="cuda")
    mask = torch.ones(12_000, 12_000, dtype=torch.bool, device="cuda").tril()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with exact_layers():
        causal = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        assert torch.cuda.max_memory_allocated() - before < 2 * 12_000**2 * 4
        assert_same_bits(functional.scaled_dot_product_attention(q, k, v, mask), causal)
        last = functional.scaled_dot_product_attention(q[:, :, -1:], k, v)
    assert_same_bits(causal[:, :, -1:], last)


@pytest.mark.gpu
@pytest.mark.parametrize("kind", MODELS)
def test_in_a_cuda_graph(kind):
    model, x = made(kind, "cuda")
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with exact_layers(), torch.cuda.stream(stream):
        right = gradients(model, x.flip(0), 2)
        with torch.cuda.graph(graph, stream=stream):
            replayed = gradients(model, x, 2)
        graph.replay()
    torch.cuda.synchronize()
    assert_same_bits(replayed, right)


def test_elementwise_functions_ignore_position():
    x = noise(40_000, binades=4).abs() / 4
    for name in even_operators():
        op = overload_of(name)
        if op._schema.is_mutable:
            continue

        def call(x, op=op):
            stand_ins = {"Tensor": x, "number": 1.3, "bool": False}
            needed = [each for each in op._schema.arguments if not each.has_default_value()]
            return op(*(stand_ins[str(each.type)] for each in needed))

        with exact_layers():
            with workers("cpu", 3):
                whole = call(x)
            assert_same_bits(call(x[5:-9:3]), whole[5:-9:3], name)
            assert_same_bits(torch.stack([call(each) for each in x[:40]]), whole[:40], name)
        torch.testing.assert_close(whole, call(x), msg=name)


@pytest.mark.parametrize("kind", MODELS)
def test_a_trace_has_only_twins_and_the_bits_of_eager_mode(device, kind):
    traced = set()

    def note(graph, _):
        traced.update(
            node.target.name() for node in graph.graph.nodes if hasattr(node.target, "name")
        )
        return make_boxed_func(graph)

    torch.compiler.reset()
    (model, x), (copy, _) = made(kind, device), made(kind, device)
    compiled = torch.compile(copy, backend=aot_autograd(fw_compiler=note), fullgraph=True)
    with exact_layers():
        assert_same_bits(gradients(compiled, x, 2), gradients(model, x, 2))
    assert any(name.startswith("vsum_layer_twins") for name in traced)
    assert not traced & set(layer_operators())
    torch.testing.assert_close(copy.state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.stress
@pytest.mark.parametrize("kind", MODELS)
def test_models_under_inductor(device, kind):
    torch.compiler.reset()
    model, x = made(kind, device)
    order, compiled = torch.randperm(len(x)), torch.compile(model, fullgraph=True)
    with exact_layers():
        weights = torch.randn_like(model(x))
        ours = gradients(compiled, x, weights)
        assert_same_bits(gradients(compiled, x[order], weights[order]), ours)
        eager = gradients(model, x, weights)
        model.eval()
        with torch.no_grad():
            assert_same_bits(compiled(x[:5]), compiled(x)[:5])
    torch.testing.assert_close(ours, eager, rtol=0, atol=eager.abs().max().item() / 1e4)


def test_inductor_keeps_each_layer_whole(device):
    """It needs no kernel of its own for these, so they compile quickly."""

    def layers(x, weight, mean):
        y = functional.linear(x, weight, weight[:, 0]).softmax(1)
        y = functional.layer_norm(y, [6], weight[:, 1])
        y = functional.batch_norm(y, mean, mean, training=False)
        return functional.conv1d(y[:, None], weight[:2, None, :3]).log_softmax(2)

    torch.compiler.reset()
    x, weight = noise(700, device=device).view(7, 100) / 50, noise(600, device=device).view(6, 100)
    compiled = torch.compile(layers, fullgraph=True, dynamic=True)
    with exact_layers():
        right = layers(x, weight, x[0, :6].abs())
        for rows in 7, 3:
            assert_same_bits(compiled(x[:rows], weight, x[0, :6].abs()), right[:rows])


def test_compiled_code_follows_the_setting(tensor):
    torch.compiler.reset()
    x, ones = tensor([[2.0**80, 2.0**40, 1, -(2.0**80), -(2.0**40)]] * 2), tensor([[1, 1]] * 5)
    compiled = torch.compile(torch.mm)
    for layers in False, True, False, True:
        with vsum.use_exact_reductions(layers=layers):
            assert (compiled(x, ones)[0, 0].item() == 1) == layers


def test_the_setting_nests_and_leaves_nothing_behind():
    def state():
        names = layer_operators() + even_operators()
        lines = "".join(map(torch._C._dispatch_dump, names)).splitlines()
        dense = [each for each in lines if not each.startswith("Sparse")]  # the switch has those
        return dense, torch.backends.mha.get_fastpath_enabled()

    before = state()
    with contextlib.ExitStack() as stack:
        for mode, layers in (True, False), (True, True), (False, True), (True, True), (True, False):
            stack.enter_context(vsum.use_exact_reductions(mode, layers=layers))
            assert vsum.are_exact_reductions_enabled() == mode
            assert are_layers_exact() == (mode and layers) == (state() != before)
    assert state() == before
    with pytest.raises(TypeError, match="vsum: layers is a int"):
        vsum.use_exact_reductions(layers=1)
