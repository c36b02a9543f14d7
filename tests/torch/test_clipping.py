"""The norm of a list, and gradient clipping as torch does it."""

import copy
import inspect
import math

import pytest
import torch
from torch.autograd import forward_ad

import vsum
from tests.support.functions import assert_same_bits, norm_of_list
from tests.support.tensors import INPUT_TYPES, noise
from vsum._oracle import bits

VIEWS = [lambda x: x, lambda x: x[1:], torch._neg_view, lambda x: x[::3], lambda x: x[:0]]


def mixed(count, device, dtypes=INPUT_TYPES):
    return [
        VIEWS[i % 5](noise(1 + i * 997 % 9001, dtypes[i % len(dtypes)], device, seed=i))
        for i in range(count)
    ]


def with_gradients(gradients):
    parameters = [torch.nn.Parameter(torch.zeros_like(gradient)) for gradient in gradients]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient.clone()
    return parameters


@pytest.mark.parametrize("name", ["get_total_norm", "clip_grad_norm_"])
def test_the_arguments_are_torchs(name):
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]
        for function in (getattr(vsum, name), getattr(torch.nn.utils, name))
    )
    assert ours[:-1] == [each for each in theirs if each[0] != "dtype"]  # later torches have one


@pytest.mark.parametrize(
    "dtypes", [[torch.float32], [torch.bfloat16], INPUT_TYPES, [torch.float16, torch.float64]]
)
@pytest.mark.parametrize("order", [1, 2])
def test_a_list_in_any_order_and_split(device, dtypes, order):
    tensors = mixed(450, device, dtypes)
    right = norm_of_list(tensors, order)
    pieces = [piece for tensor in tensors for piece in tensor.split(4000)]
    for each in (tensors, tuple(tensors), reversed(tensors), pieces):
        assert_same_bits(vsum.get_total_norm(each, order), right)


def test_rare_types_and_other_devices(device):
    pair = noise(200, device=device).view(torch.complex64)
    rare = [
        pair,
        pair.conj(),
        noise(9).to(torch.float8_e5m2).to(device),
        torch.arange(9).to(device),
    ]
    for tensors in (rare, rare[2:], [*mixed(9, device), *mixed(9, "cpu")], [noise(5), *rare]):
        norm = vsum.get_total_norm(tensors)
        assert norm.device == tensors[0].device
        assert_same_bits(norm, norm_of_list(tensors))


def test_order_1(device, tensor):
    parameters = with_gradients([tensor([2.0**24]), tensor([-1], torch.bfloat16), tensor([1])])
    assert vsum.clip_grad_norm_(parameters, 2.0**23 + 1, 1).item() == 2**24 + 2
    assert [p.grad.item() for p in parameters] == [2**23, -0.5, 0.5]
    rare = [noise(9).to(torch.float8_e5m2).to(device), -torch.arange(9).to(device)]
    for tensors in rare, [*mixed(9, device), *mixed(9, "cpu")], [noise(5, torch.float64), *rare]:
        assert_same_bits(vsum.get_total_norm(tensors, 1), norm_of_list(tensors, 1))
    for other in tensor([math.inf]), torch.tensor([math.inf]):
        assert vsum.get_total_norm([tensor([-math.inf]), other], 1).item() == math.inf
    parameters += with_gradients([tensor([1j], torch.complex64)])
    with pytest.raises(RuntimeError, match=r"vsum: a gradient of parameters is complex.*order 2"):
        vsum.clip_grad_norm_(parameters, 1.0, 1)
    assert parameters[0].grad.item() == 2**23


def test_order_1_compiles(device):
    gradients = mixed(2, device, [torch.float32])
    ours, eager = with_gradients(gradients), with_gradients(gradients)
    clip = torch.compile(vsum.clip_grad_norm_, backend="aot_eager", fullgraph=True)
    assert_same_bits(clip(ours, 1.0, 1), vsum.clip_grad_norm_(eager, 1.0, 1))
    for compiled, right in zip(ours, eager, strict=True):
        assert_same_bits(compiled.grad, right.grad)


def test_one_tensor_and_none(device):
    x = torch.nn.Parameter(torch.tensor([[3.0], [4.0]], device=device))
    assert (vsum.get_total_norm(x).item(), vsum.get_total_norm([x]).requires_grad) == (5, False)
    for nothing in ([], [x[:0]]):
        for order in (1, 2, "inf"):
            assert_same_bits(vsum.get_total_norm(nothing, order), torch.tensor(0.0))
    assert bits(vsum.clip_grad_norm_(x, 1.0)) == 0
    with pytest.warns(UserWarning, match="`parameters` is an empty generator"):
        vsum.clip_grad_norm_((p for p in ()), 1.0)


def test_more_elements_than_one_reduction_takes():
    ones = torch.ones(()).expand(2**40)
    accumulator = vsum.Accumulator()
    accumulator.add([ones] * 4)
    assert (vsum.get_total_norm([ones] * 4).item(), accumulator.result().item()) == (2**21, 2**42)


@pytest.mark.parametrize("order", [2.0, math.inf])
@pytest.mark.parametrize("max_norm", [0.1, 1e9])
def test_clipping_is_torchs_with_the_true_norm(device, max_norm, order):
    gradients = [noise(1 + 301 * i, device=device, seed=i) for i in range(12)]
    ours, theirs = (with_gradients(gradients) for _ in range(2))
    unused = torch.nn.Parameter(torch.ones(3, device=device))
    norm = vsum.clip_grad_norm_(iter([unused, *ours]), max_norm, order, foreach=False)
    right = norm_of_list(gradients) if order == 2 else torch.cat(gradients).abs().max()
    assert_same_bits(norm, right)
    torch.nn.utils.clip_grads_with_norm_(theirs, max_norm, norm)
    assert_same_bits(*(torch.cat([p.grad for p in each]) for each in (ours, theirs)))
    assert unused.grad is None


def test_clipping_mixed_types_and_devices(device):
    gradients = [noise(100, dtype, device) for dtype in (*INPUT_TYPES, torch.float64)] + [noise(7)]
    parameters = with_gradients(gradients)
    norm = vsum.clip_grad_norm_(parameters, 2.0)
    assert_same_bits(norm, norm_of_list(gradients))
    for parameter, gradient in zip(parameters, gradients, strict=True):
        torch.testing.assert_close(parameter.grad, gradient * (2 / norm.item()))


def test_clipping_where_torchs_squares_overflow(device):
    parameters = with_gradients([torch.tensor([v * 2.0**64], device=device) for v in (3, 4)])
    assert vsum.clip_grad_norm_(parameters, 5.0).item() == 5 * 2.0**64
    assert [p.grad.item() for p in parameters] == pytest.approx([3, 4])


@pytest.mark.parametrize("order", [2.0, math.inf])
@pytest.mark.parametrize("special", [math.nan, -math.inf])
def test_a_norm_that_is_not_finite(device, special, order):
    gradients = [torch.ones(3, device=device), torch.tensor([special, 2], device=device)]
    ours, theirs = (with_gradients(gradients) for _ in range(2))
    with pytest.raises(RuntimeError, match=f"vsum: The total norm of order {order} .*non-finite"):
        vsum.clip_grad_norm_(ours, 1.0, order, error_if_nonfinite=True)
    assert ours[0].grad.tolist() == [1, 1, 1]
    results = [
        [clip(parameters, 1.0, order), *(p.grad for p in parameters)]
        for clip, parameters in [
            (vsum.clip_grad_norm_, ours),
            (torch.nn.utils.clip_grad_norm_, theirs),
        ]
    ]
    torch.testing.assert_close(*results, rtol=0, atol=0, equal_nan=True)


def test_a_models_gradients(device):
    torch.manual_seed(0)
    model = torch.nn.TransformerEncoderLayer(32, 4, 64, dropout=0, device=device)
    twin, x = copy.deepcopy(model), torch.randn(9, 2, 32, device=device)
    for each in (model, twin):
        each(x).pow(3).sum().backward()
    right = norm_of_list([p.grad for p in model.parameters()])
    assert_same_bits(vsum.clip_grad_norm_(model.parameters(), 0.5), right)
    torch.nn.utils.clip_grad_norm_(twin.parameters(), 0.5)
    torch.testing.assert_close(*([p.grad for p in each.parameters()] for each in (model, twin)))


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda p: ([*p, 3], 1.0), TypeError, "parameters holds a int; pass only tensors"),
        (lambda p: (3, 1.0), TypeError, "parameters is a int; pass a tensor or an iterable"),
        (lambda p: (p, None), TypeError, "max_norm is None; pass a number"),
        (lambda p: (p, 1.0, 3), ValueError, "norm_type is 3; use 1, 2 or inf, or else torch"),
        (lambda p: (p, 1.0, -math.inf), ValueError, "norm_type is -inf; use 1, 2 or inf"),
    ],
)
def test_a_refusal_changes_no_gradient(device, spoil, error, message):
    parameters = with_gradients([torch.full((3,), 9.0, device=device)])
    with pytest.raises(error, match=f"vsum: {message}"):
        vsum.clip_grad_norm_(*spoil(parameters))
    assert parameters[0].grad.tolist() == [9] * 3


@pytest.mark.parametrize("order", [1, 2, math.inf])
def test_members_that_are_refused(device, order):
    good, freed = torch.ones(3, device=device), torch.ones(3, device=device)
    freed.untyped_storage().resize_(0)
    for bad, message in [(freed, "needs 12 bytes of storage"), (good.to_sparse(), "has layout")]:
        with pytest.raises(RuntimeError, match=f"vsum: a member of tensors {message}"):
            vsum.get_total_norm([good, bad], order)
    with pytest.raises(TypeError, match="vsum: tensors holds a NoneType; pass only tensors"):
        vsum.get_total_norm([good, None], order)


def test_a_tangent_is_not_dropped(device):
    x = torch.ones(3, device=device)
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match=r"vsum: .*tangent.*detach"):
        vsum.get_total_norm([forward_ad.make_dual(x, x)])


@pytest.mark.parametrize("order", [1, 2])
def test_per_sample_norms(device, order):
    rows = noise(4 * 600, device=device, binades=40).view(4, 2, 300)
    columns, shared = noise(8, torch.bfloat16, device).view(2, 4), noise(5, device=device)
    norms = torch.vmap(lambda *tensors: vsum.get_total_norm(tensors, order), (0, 1, None))(
        rows, columns, shared
    )
    right = [norm_of_list([rows[i], columns[:, i], shared], order) for i in range(4)]
    assert_same_bits(norms, torch.stack(right))
    twice = torch.vmap(torch.vmap(vsum.get_total_norm))(rows)
    assert_same_bits(twice, vsum.vector_norm(rows, dim=2))


@pytest.mark.parametrize("max_norm", [1e-3, 1e-2, 1.0])
def test_a_factor_too_small_for_float16_still_scales_it(device, max_norm):
    parameters = with_gradients([torch.full((4,), 20000.0, dtype=torch.float16, device=device)])
    assert vsum.clip_grad_norm_(parameters, max_norm).item() == 40000
    assert parameters[0].grad.tolist() == pytest.approx([max_norm / 2] * 4, rel=2e-3)
