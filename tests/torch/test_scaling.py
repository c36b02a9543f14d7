"""The scaling step of gradient clipping: each product rounded once, or else nothing changed."""

import functools
import io
import math
import mmap

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode
from torch.testing._internal.two_tensor import TwoTensor

import vsum
from tests.support.functions import assert_same_bits, name_of, norm_of_list
from tests.support.tensors import from_bits, noise, workers
from vsum import _ops
from vsum._oracle import expected

HALVES = [torch.bfloat16, torch.float16]
TYPES = [*HALVES, torch.float32, torch.float64]


def holding(gradients):
    """Parameters whose gradients are these very tensors."""
    parameters = [torch.zeros(g.shape, dtype=g.dtype, device=g.device) for g in gradients]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient
    return parameters


def product(x, factor):
    """From the oracle, on the CPU. Unlike a sum, a product of zero has a sign."""
    x = x.detach().cpu().resolve_conj().resolve_neg()
    if x.is_complex():
        return torch.view_as_complex(product(torch.view_as_real(x), factor))
    factor = factor.cpu().to(torch.float64 if x.dtype == torch.float64 else torch.float32)
    rounded = expected("dot", x[..., None], factor, dim=-1, dtype=x.dtype)
    return torch.where(rounded == 0, (x.double() * factor).to(x.dtype), rounded)


def torchs_factor(norm, max_norm):
    return torch.clamp(max_norm / (norm.cpu() + 1e-6), max=1.0)


def assert_same_values(ours, right):
    """The same bits, except that any NaN will do for another."""
    ours = ours.detach().cpu().resolve_conj().resolve_neg()
    assert torch.equal(ours.isnan(), right.isnan())
    assert_same_bits(*(each.masked_fill(each.isnan(), 0) for each in (ours, right)))


def check_clipping(gradients, max_norm, clip=vsum.clip_grad_norm_):
    before = [gradient.detach().clone() for gradient in gradients]
    norm = clip(holding(gradients), max_norm)
    assert_same_bits(norm, norm_of_list(before))
    for gradient, old in zip(gradients, before, strict=True):
        assert_same_values(gradient, product(old, torchs_factor(norm, max_norm)))


def scale(gradients, factor):
    """By exactly this factor, as 1e-6 is lost beside a norm of 2^40."""
    _ops.clip(gradients, torch.tensor(2.0**40, device=gradients[0].device), factor * 2.0**40, None)


def test_a_factor_is_not_rounded_to_float16(device):
    gradient = torch.full((900,), 3000.0, dtype=torch.float16, device=device)
    assert vsum.clip_grad_norm_(holding([gradient]), 30).item() == 90000
    assert gradient.tolist() == [1] * 900


@functools.cache
def hard_products(dtype):
    """Every value, and factors that put some products just beside a tie, subnormal ties too."""
    x = from_bits(range(2**16), dtype)
    eps = torch.finfo(dtype).eps
    beside_ties = [(2 + eps) / 7, (2 + 11 * eps) / 7, 3 / 11, 5 / 11]
    factors = torch.tensor([*beside_ties, 0.5, 3e-41, -7000.1, -math.inf])
    return x, [(factor, product(x, factor)) for factor in factors]


@pytest.mark.parametrize("dtype", HALVES, ids=name_of)
@pytest.mark.slow
def test_every_16_bit_value_is_rounded_once(engine, dtype):
    x, cases = hard_products(dtype)
    for factor, right in cases:
        gradient = x.to(engine, copy=True)
        scale([gradient], factor.item())
        assert_same_values(gradient, right)
    for factor, right in cases[:2]:
        twice = (x.float() * factor).to(dtype)
        assert (twice != right)[x.isfinite()].any(), "this factor is too easy"


@pytest.mark.parametrize("dtype", TYPES, ids=name_of)
@pytest.mark.parametrize("max_norm", [0.3, 1e-41, 0, -0.3, -1e9, math.inf, math.nan])
def test_any_max_norm_gives_torchs_factor(device, dtype, max_norm):
    check_clipping([noise(n, dtype, device, seed=n) for n in (1, 37, 300)], max_norm)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=name_of)
def test_the_factor_has_torchs_bits(device, dtype):
    norms = (noise(200, dtype, device, binades=60).abs() / 3).unbind()
    for norm in [*norms, *torch.tensor([0, math.inf, math.nan], dtype=dtype, device=device)]:
        one = torch.ones((), dtype=dtype, device=device)
        _ops.clip([one], norm, 1e-7, None)
        assert_same_values(one, torchs_factor(norm, 1e-7))


def test_mixed_types_and_devices(device):
    gradients = [noise(50 + i, TYPES[i % 4], device, seed=i) for i in range(9)]
    pairs = [noise(40, t, device).view(t.to_complex()) for t in (torch.float32, torch.float64)]
    check_clipping([*gradients, noise(7), *pairs, pairs[0].clone().conj()], 0.7)


@pytest.mark.parametrize("dtype", TYPES, ids=name_of)
def test_any_length_at_any_address_and_nothing_beside_it(device, dtype):
    """More gradients than one launch takes, and more tiles than a wave of blocks."""
    tile = 16384 // dtype.itemsize
    long = 2**24 if device == "cuda" else 2**17
    sizes = [*range(210), *(k * tile + d for k in (1, 2) for d in (-1, 0, 1, 8, 64, 71)), long + 3]
    memory = noise(1009, dtype, device).repeat(sum(sizes) // 1009 + 2)
    right, gradients, start = memory.clone(), [], 0
    for size in sizes:
        start += 1 + size % 3
        gradients.append(memory[start : start + size])
        right[start : start + size] *= -0.5
        start += size
    with workers(device, 3):
        scale(gradients, -0.5)
    assert_same_bits(memory, right)


LAYOUTS = {
    "transposed": lambda x: x.view(12, 20).T,
    "channels last": lambda x: x.view(2, 4, 5, 6).permute(0, 3, 1, 2),
    "gaps": lambda x: x.view(12, 20)[1:, 2::3],
    "negated": torch._neg_view,
    "negated with gaps": lambda x: torch._neg_view(x)[::2],
    "overlapping windows": lambda x: x.unfold(0, 5, 2),
    "one element": lambda x: x[3],
    "expanded to nothing": lambda x: x[:1].expand(0, 3),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=name_of)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(device, dtype, layout):
    memory = noise(240, dtype, device)
    before, outside = memory.clone(), torch.ones(240, dtype=torch.bool)
    outside[LAYOUTS[layout](torch.arange(240)).resolve_neg().abs()] = False
    check_clipping([noise(5, dtype, device), LAYOUTS[layout](memory)], 0.3)
    assert_same_bits(memory.cpu()[outside], before.cpu()[outside])


def test_shared_memory_is_scaled_each_time_that_it_is_listed(device):
    x = torch.ones(2**20, device=device)
    with workers(device, 3):
        scale([x, x, x[5:], x[:9]], 0.5)
    assert x[:9].tolist() == [1 / 8] * 5 + [1 / 16] * 4
    assert (x[9:] == 1 / 8).all()


@pytest.mark.parametrize("dtype", TYPES, ids=name_of)
def test_a_factor_of_one_writes_nothing(device, dtype):
    """A product would make a signalling NaN quiet."""
    x = torch.full((10_000,), math.inf, dtype=dtype, device=device)
    x.view(torch.uint8)[:: dtype.itemsize] |= 1
    before = x.clone()
    scale([x], 1.5)
    assert_same_bits(x, before)


@pytest.mark.filterwarnings("ignore:The given buffer is not writable")
def test_gradients_within_max_norm_may_be_read_only():
    memory = mmap.mmap(-1, 4096, prot=mmap.PROT_READ)
    assert vsum.clip_grad_norm_(holding([torch.frombuffer(memory, dtype=torch.float32)]), 1) == 0


def test_subnormals_are_kept_whatever_the_mode():
    x = from_bits(range(1, 200))
    right = product(x, torch.tensor(0.75))
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush subnormals")
    try:
        scale([x], 0.75)
    finally:
        torch.set_flush_denormal(False)
    assert_same_bits(x, right)


def in_inference_mode(x):
    with torch.inference_mode():
        return x.clone()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x.to(torch.float8_e4m3fn), "has dtype float8_e4m3fn"),
        (torch.Tensor.long, "has dtype int64"),
        (in_inference_mode, "is an inference tensor"),
        (lambda x: x[:1].expand(4), "is expanded"),
    ],
)
def test_a_refused_gradient_changes_nothing_and_its_remedy_works(device, spoil, message):
    good = [torch.full((6,), 2.0, device=device), torch.full((12,), 2.0, device=device)[::2]]
    parameters = holding([*good, spoil(good[0][:4].clone())])
    with pytest.raises(RuntimeError, match=f"vsum: a gradient of parameters {message}") as caught:
        vsum.clip_grad_norm_(parameters, 4.0)
    assert [(each.tolist(), each._version) for each in good] == [([2] * 6, 0)] * 2
    exec(str(caught.value).splitlines()[0].split(" set ")[1], {"p": parameters[-1]})
    assert vsum.clip_grad_norm_(parameters, 4.0).item() == 8
    assert torch.cat([p.grad for p in parameters]).tolist() == pytest.approx([1] * 16)


def test_freed_storage_changes_nothing(device):
    parameters = holding([torch.ones(3, device=device) for _ in range(2)])
    parameters[1].grad.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match=r"vsum: .* needs 12 bytes of storage"):
        vsum.clip_grad_norm_(parameters, 0.1)
    assert parameters[0].grad.tolist() == [1] * 3


def test_meta_gradients_do_not_mix_with_real_ones(device):
    parameters = holding([torch.ones(3, device="meta"), torch.ones(1, device=device)])
    with pytest.raises(RuntimeError, match=r"vsum: .*meta"):
        vsum.clip_grad_norm_(parameters, 0.1)
    assert parameters[1].grad.item() == vsum.clip_grad_norm_(parameters[1:], 0.1).item() == 1
    assert vsum.clip_grad_norm_(parameters[:1], 0.1).is_meta


def test_inference_mode(device):
    ordinary = noise(9, device=device)
    with torch.inference_mode():
        check_clipping([noise(9, device=device), noise(9, device=device)[::2], ordinary], 0.3)
    assert ordinary._version == 1


@pytest.mark.parametrize("step", [1, 2])
def test_autograd_notices_a_gradient_that_it_saved(device, step):
    gradient = noise(8, device=device).requires_grad_().clone()[::step]
    loss = gradient.square().sum()
    check_clipping([gradient], 0.3)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_subclasses(device):
    class Marked(torch.Tensor):
        pass

    x = noise(9, device=device)
    marked, wrapper = x.clone().as_subclass(Marked), TwoTensor(x.clone(), x.clone())
    for gradient in (marked, wrapper):
        vsum.clip_grad_norm_(holding([gradient]), 0.3)
        assert gradient._version > 0
    for scaled in (marked.as_subclass(torch.Tensor), wrapper.a, wrapper.b):
        assert_same_values(scaled, product(x, torchs_factor(norm_of_list([x]), 0.3)))


def test_fake_tensors(device):
    with FakeTensorMode():
        gradients = [torch.ones(4, 3, dtype=dtype, device=device).T for dtype in HALVES]
        norm = vsum.clip_grad_norm_(holding(gradients), 0.3)
    assert (norm.shape, norm.dtype, norm.device.type) == ((), torch.float32, device)


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_new_max_norm_is_not_compiled_anew(device, backend):
    torch.compiler.reset()
    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(vsum.clip_grad_norm_, backend=counter, fullgraph=True, dynamic=True)
    for i, max_norm in enumerate([0.3, 0.7, 1e9, -0.1]):
        gradients = [noise(20 + i, torch.float16, device), noise(40 + 2 * i, device=device)[::2]]
        check_clipping(gradients, max_norm, compiled)
    assert counter.frame_count <= 2


@pytest.mark.parametrize("kind", ["views of one buffer", "complex"])
def test_compiled_by_inductor(device, kind):
    torch.compiler.reset()
    x = noise(64, device=device)
    gradients = [x.view(torch.complex64).clone()] if kind == "complex" else x.split([5, 27, 32])
    check_clipping(gradients, 0.3, torch.compile(vsum.clip_grad_norm_, fullgraph=True))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_functionalized_and_traced(device):
    def clip(x):
        parameter = torch.zeros_like(x)
        parameter.grad = x.clone()
        vsum.clip_grad_norm_(parameter, 0.3)
        return parameter.grad

    x = noise(9, torch.float16, device)
    traced = [torch.jit.trace(clip, torch.ones_like(x))] if hasattr(torch.jit, "trace") else []
    for function in (torch.func.functionalize(clip), *traced):
        assert_same_values(function(x), product(x, torchs_factor(norm_of_list([x]), 0.3)))


@pytest.mark.parametrize("decomposed", [False, True])
def test_an_exported_program(device, decomposed):
    class Clip(torch.nn.Module):
        def forward(self, x, y):
            gradients = [x.clone(), y.clone()]
            vsum.clip_grad_norm_(holding(gradients), 0.3)
            return gradients

    inputs = (noise(9, torch.bfloat16, device), noise(5, device=device))
    program, file = torch.export.export(Clip(), inputs), io.BytesIO()
    torch.export.save(program.run_decompositions() if decomposed else program, file)
    file.seek(0)
    for scaled, x in zip(torch.export.load(file).module()(*inputs), inputs, strict=True):
        assert_same_values(scaled, product(x, torchs_factor(norm_of_list(inputs), 0.3)))


@pytest.mark.gpu
def test_each_replay_of_a_graph_decides_whether_to_scale():
    gradients = [torch.zeros(900, dtype=torch.float16, device="cuda")]
    gradients.append(torch.zeros(20, device="cuda")[::2])
    parameters, graph = holding(gradients), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        vsum.clip_grad_norm_(parameters, 30)
    for before, after in [(3000, 1), (0.5, 0.5), (-3000, -1)]:
        gradients[0].fill_(before)
        graph.replay()
        assert gradients[0].tolist() == [after] * 900
