"""grid_sample, sparse products, bags, means and other weighted scatter sums."""

import math
import random

import pytest
import torch
from torch.nn import functional

import vsum
from tests.support.commands import ROOT
from tests.support.functions import FLOATS, assert_same_bits, name_of
from tests.support.switch import every_warning
from tests.support.tensors import noise
from tests.support.weighted import Checked
from vsum._oracle import expected

pytestmark = pytest.mark.filterwarnings("ignore:Sparse|index_reduce", "error:vsum")
LAYOUTS = [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc]
SAMPLINGS = [(2, "bilinear"), (2, "nearest"), (2, "bicubic"), (3, "bilinear"), (3, "nearest")]


class Draw(random.Random):
    def __init__(self, dtype, device):
        super().__init__(0)
        self.dtype, self.device = dtype, device

    def values(self, *shape):
        """Noise, or a few powers of two that cancel and tie, in any order of dimensions."""
        x = noise(math.prod(shape), torch.double, seed=self.getrandbits(30), binades=6) / 3
        if self.random() < 0.5:
            step = {torch.half: 5, torch.double: 53}.get(self.dtype, 24)
            x = x.sign() * 2.0 ** (step * self.indices(4, len(x)).cpu().sub(2).double())
        order = (
            self.sample(range(len(shape)), len(shape)) if self.random() < 0.3 else range(len(shape))
        )
        return torch.empty_permuted(shape, list(order), dtype=self.dtype, device=self.device).copy_(
            x.view(shape)
        )

    def indices(self, end, *shape):
        generator = torch.Generator().manual_seed(self.getrandbits(30))
        return torch.randint(end, shape, generator=generator).to(self.device)

    def backward(self, y):
        y.backward(self.values(*y.shape))


@pytest.fixture(params=FLOATS, ids=name_of)
def draw(request, device):
    return Draw(request.param, device)


def sampling_gradients(gradient, x, grid, *options):
    backward = getattr(torch.ops.aten, f"grid_sampler_{x.ndim - 2}d_backward")
    return backward(gradient, x, grid, *options, [True, True])


@pytest.mark.parametrize(("axes", "mode"), SAMPLINGS)
def test_grid_sample(draw, axes, mode):
    for outside, align_corners in [(a, b) for a in range(3) for b in (False, True)]:
        x = draw.values(2, draw.choice([1, 3, 9]), *(draw.randint(1, 4) for _ in range(axes)))
        shape = (2, *[3, 2, 2][:axes], axes)
        grid = (draw.indices(33, *shape) / 8 - 2 + draw.indices(2, *shape) / 7).to(draw.dtype)
        gradient = draw.values(*x.shape[:2], *shape[1:-1])
        options = ["bilinear", "nearest", "bicubic"].index(mode), outside, align_corners
        with Checked() as checked:
            of_grid = sampling_gradients(gradient, x, grid, *options)[1]
        assert checked.names
        with vsum.use_exact_reductions():
            assert_same_bits(
                sampling_gradients(gradient.cpu(), x.cpu(), grid.cpu(), *options)[1], of_grid
            )


@pytest.mark.parametrize(("axes", "mode"), SAMPLINGS)
@pytest.mark.parametrize("outside", ["zeros", "border", "reflection"])
def test_both_gradients_of_grid_sample_are_near_torchs(device, axes, mode, outside):
    torch.manual_seed(0)
    x = torch.randn(2, 8, *[9, 11, 7][:axes], device=device, requires_grad=True)
    grid = torch.randn(2, *[12, 10, 5][:axes], axes, device=device, requires_grad=True)
    for align_corners in False, True:  # the second takes cuDNN's kernel where it can
        y = functional.grid_sample(x, grid, mode, outside, align_corners)
        gradient = torch.randn_like(y)
        torchs = torch.autograd.grad(y, (x, grid), gradient, retain_graph=True)
        with vsum.use_exact_reductions():
            torch.testing.assert_close(
                torch.autograd.grad(y, (x, grid), gradient), torchs, atol=3e-4, rtol=1e-4
            )


@pytest.mark.parametrize("align_corners", [False, True])
def test_a_sampled_pixel_in_either_order(device, align_corners):
    x = torch.zeros(1, 1, 3, 3, device=device, requires_grad=True)
    y = functional.grid_sample(x, x.new_zeros(1, 1, 1025, 2), align_corners=align_corners)
    gradient = torch.tensor([1] + [2**-25] * 1024, device=device).view_as(y)
    with vsum.use_exact_reductions():
        for each in gradient, gradient.flip(3):
            assert torch.autograd.grad(y, x, each, retain_graph=True)[0][0, 0, 1, 1] == 1 + 2**-15


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_sparse_products(draw, layout):
    for rows, inner, width in (5, 7, 3), (3, 200, 8), (9, 4, 33):
        matrix = (draw.values(rows, inner) * draw.indices(4, rows, inner).bool()).to_sparse(
            layout=layout
        )
        dense, start = draw.values(inner, width).requires_grad_(), draw.values(rows, width)
        with Checked() as checked:
            draw.backward(matrix @ dense)
            dense = dense.detach()
            torch.addmm(start, matrix, dense, alpha=-1)
            torch.addmm(start[0], matrix, dense, beta=0, out=start.new_empty(0))
            draw.values(width, rows) @ matrix
            if layout != torch.sparse_csc:
                matrix @ dense[:, 0]
                start.addmm_(matrix, dense)
        assert len(checked.names) >= (5 if layout == torch.sparse_csc else 7)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_sparse_products_have_torchs_form(device, layout):
    matrix = torch.randn(5, 7, device=device).relu().to_sparse(layout=layout)
    dense, start = torch.randn(7, 3, device=device), torch.randn(5, 3, device=device)

    def results():
        return [
            matrix @ dense,
            start.T @ matrix,
            torch.addmm(start, matrix, dense, beta=0.5, alpha=3),
            torch.sparse.mm(matrix, dense),
        ]

    torchs = results()
    with vsum.use_exact_reductions():
        torch.testing.assert_close(results(), torchs, check_stride=True)
        with pytest.raises(RuntimeError, match=r"^(?!vsum)"):
            matrix @ start


def test_a_sparse_product_may_overwrite_what_it_reads(tensor):
    matrix, right = tensor([[1, 2], [3, 4]]).to_sparse_csr(), tensor([[5], [11]])
    with vsum.use_exact_reductions():
        for out in range(3):
            dense, start, apart = three = [tensor([[1], [2]]), tensor([[0], [0]]), right * 0]
            assert torch.equal(torch.addmm(start, matrix, dense, out=three[out]), right)
            assert torch.equal(apart, right * (out == 2))


def test_a_scaled_sparse_product_is_narrowed_once(tensor):
    matrix = tensor([[256, 1]], torch.bfloat16).to_sparse_csr()
    with vsum.use_exact_reductions():
        x, ones = tensor([[-256]], torch.bfloat16), tensor([[1], [1]], torch.bfloat16)
        assert torch.addmm(x, matrix, ones, beta=3, alpha=3).item() == 3


def test_repeated_coordinates_are_one_sum(tensor):
    matrix = torch.sparse_coo_tensor(tensor([[0] * 3] * 2, torch.long), tensor([1e30, 1, -1e30]))
    with vsum.use_exact_reductions():
        assert (matrix @ tensor([[3]])).item() == 3


def test_a_product_of_two_sparse_matrices_warns(device):
    matrix = torch.eye(3, device=device).to_sparse_csr()
    with vsum.use_exact_reductions(), every_warning() as texts:
        assert (matrix @ matrix).to_dense().equal(matrix.to_dense())
    assert any("times a dense one" in each for each in texts)


@pytest.mark.parametrize("mode", ["sum", "weighted", "mean", "max"])
def test_bags(draw, mode):
    for padding, has_last, count in (None, False, 20), (2, True, 20), (None, True, 300):
        table = draw.values(5, draw.choice([1, 3, 8])).requires_grad_()
        indices = draw.indices(5, count).to(torch.int32 if has_last else torch.long)
        offsets = indices.new_tensor([0, 3, 3, 4, 9, count])
        weights = draw.values(count).requires_grad_() if mode == "weighted" else None
        with Checked() as checked:
            y = functional.embedding_bag(
                indices,
                table,
                offsets,
                mode=mode.replace("weighted", "sum"),
                per_sample_weights=weights,
                scale_grad_by_freq=mode != "max" and count > 20,
                include_last_offset=has_last,
                padding_idx=padding,
            )
            draw.backward(y)
        assert len(checked.names) == {"max": 1, "weighted": 3}.get(mode, 2)


@pytest.mark.parametrize("width", [1, 7, 70])
def test_the_gradient_of_bags_weights(draw, width):
    table, gradient = draw.values(9, width), draw.values(3, width)
    table[0, 0], table[1] = math.inf, -0.0
    indices, offsets = draw.indices(9, 2 * 75)[::2], torch.tensor([0, 40, 40], device=draw.device)
    bags = 2 * (torch.arange(75, device=draw.device) >= 40)
    with vsum.use_exact_reductions():
        ours = torch.ops.aten._embedding_bag_per_sample_weights_backward(
            gradient, table, indices, offsets, bags, 0
        )
    rows = zip(table[indices].cpu(), gradient[bags].cpu(), strict=True)
    assert_same_bits(ours, torch.stack([expected("dot", *each, dtype=draw.dtype) for each in rows]))


def test_means_and_scaled_sums(draw):
    for targets, count in (4, 9), (2, 400), (90, 3):
        dim = draw.randrange(3)
        sizes = [3, 1, 8]
        x, source = (draw.values(*sizes[:dim], n, *sizes[dim + 1 :]) for n in (targets, count))
        index, each = draw.indices(min(targets, 3), count), draw.indices(targets, *source.shape)
        with Checked() as checked:
            x.index_add(dim, index, source, alpha=0.3)
            x.clone().index_add_(dim - 3, index.int(), source, alpha=-7)
            for include_self in False, True:
                x.index_reduce(dim, index, source, "mean", include_self=include_self)
                x.scatter_reduce(dim, each[:2, :, :5], source, "mean", include_self=include_self)
        assert len(checked.names) == 6


@pytest.mark.parametrize("targets", [5000, pytest.param(6_000_000, marks=pytest.mark.gpu)])
def test_means_of_scalars_with_many_targets(targets, device):
    """The last target's terms cancel, which bounds cannot follow."""
    index = torch.arange(3 * targets, device=device) % targets
    terms = (index % 1000).float()
    terms[targets - 1 :: targets] = terms.new_tensor([1e30, 3, -1e30])
    right = terms[:targets].clone()
    right[-1] = 1
    with vsum.use_exact_reductions():
        assert right.scatter_reduce(0, index, terms, "mean", include_self=False).equal(right)
        assert right.index_reduce(0, index, terms, "mean").equal(right)
        assert right.index_add(0, index, terms, alpha=2).equal(7 * right)


@pytest.mark.gpu
@pytest.mark.parametrize("side", [5, 90])
def test_both_devices_agree_on_few_samples_of_many_images(side):
    draw = Draw(torch.float32, "cpu")
    x, grid = torch.zeros(300, 2, side, side), (draw.indices(200, 300, 9, 9, 2) - 100) / 97
    for gradient in [draw.values(300, 2, 9, 9) for _ in range(3)]:
        with vsum.use_exact_reductions():
            on_cuda = sampling_gradients(gradient.cuda(), x.cuda(), grid.cuda(), 0, 0, True)
            assert_same_bits(on_cuda[0], sampling_gradients(gradient, x, grid, 0, 0, True)[0])


def test_complex_terms_with_a_real_alpha(tensor):
    terms = torch.complex(tensor([1e30, 1, -1e30]), tensor([2, 1e30, -1e30]))
    with vsum.use_exact_reductions():
        assert (
            terms.new_zeros(1).index_add(0, tensor([0] * 3, torch.long), terms, alpha=3) == 3 + 6j
        )


def test_a_scatter_mean_of_many_halves(tensor):
    terms = tensor([10] * 3000 + [40] * 3000, torch.half)
    with vsum.use_exact_reductions():
        mean = terms.new_zeros(1).scatter_reduce(
            0, torch.zeros_like(terms).long(), terms, "mean", include_self=False
        )
    assert mean == 25


def test_frequencies_windows_segments_and_powers(draw):
    table, x = draw.values(4, 3).requires_grad_(), draw.values(2, 9, 3).requires_grad_()
    lengths = torch.tensor([[2, 1, 6], [5, 3, 1]], device=draw.device)
    with Checked() as checked:
        draw.backward(
            functional.embedding(draw.indices(4, 3, 7), table, 1, scale_grad_by_freq=True)
        )
        draw.backward(x.unfold(1, 5, 1))
        torch.segment_reduce(x[0], "mean", lengths=lengths[0], initial=2)
        torch.segment_reduce(x, "mean", offsets=lengths.cumsum(1), axis=1)
    assert len(checked.names) == 4


@pytest.mark.skipif(not hasattr(torch, "_foreach_powsum"), reason="torch 2.11 added it")
def test_sums_of_powers(draw):
    x = draw.values(5, 30)
    with Checked() as checked:
        for order in 1, 2:
            torch.linalg._powsum(x, order, 1, True)
            assert_same_bits(
                torch._foreach_powsum([x[0], x], order)[1], torch.linalg._powsum(x, order)
            )
    assert len(checked.names) == 4


def test_an_empty_segment_has_no_mean(tensor):
    with vsum.use_exact_reductions():
        means = torch.segment_reduce(tensor([1, 2]), "mean", lengths=tensor([0, 2], torch.long))
    assert_same_bits(means, tensor([math.nan, 1.5]))


def test_bad_indices_get_torchs_error():
    table, bad = torch.ones(3, 2), torch.tensor([0, 3])
    for call in (
        lambda: functional.embedding_bag(bad, table, bad[:1]),
        lambda: functional.embedding_bag(bad // 3, table, bad[1:]),
        lambda: table.index_add(0, bad, table[:2], alpha=2),
    ):
        with pytest.raises((RuntimeError, IndexError)) as torchs:
            call()
        with vsum.use_exact_reductions(), pytest.raises(torchs.type) as ours:
            call()
        assert str(ours.value) == str(torchs.value)


def everything(x, grid, table, index, weights):
    bags = index.view(-1, 50)
    return [
        functional.grid_sample(x, grid, align_corners=False),
        functional.grid_sample(x, grid, align_corners=True),
        x.unfold(3, 4, 1) * 1,
        functional.embedding_bag(bags, table, mode="mean"),
        functional.embedding_bag(bags, table, mode="sum", per_sample_weights=weights.view_as(bags)),
        table.index_add(0, index[: len(table)], table, alpha=0.1),
        table.scatter_reduce(0, index[: table.numel()].view_as(table), table, "mean"),
    ]


def gradients_of(program, device):
    torch.manual_seed(0)
    x, grid, table = torch.randn(3, 12, 20, 30), torch.randn(3, 40, 50, 2) / 2, torch.randn(300, 16)
    inputs = [
        each.to(device)
        for each in (x, grid, table, (torch.rand(20_000) ** 3 * 300).long(), torch.randn(20_000))
    ]
    leaves = [each.requires_grad_() for each in inputs if each.is_floating_point()]
    results = program(*inputs)
    gradients = [
        torch.autograd.grad(
            y, leaves, torch.randn(y.shape).to(device), retain_graph=True, materialize_grads=True
        )
        for y in results[:5]
    ]
    return [*results[2:], *(each for some in gradients for each in some)]


@pytest.mark.gpu
def test_both_devices_agree_in_deterministic_mode():
    matrix, dense = torch.randn(500, 700).relu(), torch.randn(700, 24)
    torch.use_deterministic_algorithms(True)
    try:
        with vsum.use_exact_reductions():
            results = [
                gradients_of(everything, device)
                + [matrix.to(device).to_sparse(layout=each) @ dense.to(device) for each in LAYOUTS]
                for device in ("cuda", "cpu")
            ]
    finally:
        torch.use_deterministic_algorithms(False)
    for pair in zip(*results, strict=True):
        assert_same_bits(*pair)


def test_compiled(device):
    with vsum.use_exact_reductions():
        results = [gradients_of(each, device) for each in (torch.compile(everything), everything)]
    for ours, eagers in zip(*results, strict=True):
        assert_same_bits(ours + 0, eagers + 0)


def _differentiated(y):
    return torch.autograd.grad(y.sum(), y.grad_fn.next_functions[0][0].variable)


# What deterministic mode refuses in some torch, by a word of the docs' list.
STILL_REFUSED = {
    "max_unpool": lambda x, i: functional.max_unpool1d(x[None], i[None].expand(1, 4, 4), 2),
    "put_": lambda x, i: x.put_(i, x[0].clone()),
    "histc": lambda x, i: x.histc(),
    "median": lambda x, i: x.median(0),
    "scatter_reduce": lambda x, i: x.scatter_reduce(0, i[None], x, "prod"),
    "index_reduce": lambda x, i: x.index_reduce(0, i, x, "amax"),
    "ctc_loss": lambda x, i: _differentiated(
        functional.ctc_loss(x[:, None].requires_grad_(), i[None, 1:2], [4], [1], reduction="none")
    ),
}


@pytest.mark.gpu
@pytest.mark.parametrize("name", STILL_REFUSED)
def test_the_docs_name_what_deterministic_mode_still_refuses(name):
    assert (
        f"`{name}"
        in (ROOT / "docs/switch.md").read_text().split("## Making a")[1].split("\n## ")[0]
    )
    x, index = torch.rand(4, 4, device="cuda"), torch.arange(4, device="cuda")
    torch.use_deterministic_algorithms(True)
    try:
        with vsum.use_exact_reductions():
            x.index_reduce(0, index, x, "mean")
            with pytest.raises(RuntimeError, match="deterministic implementation"):
                STILL_REFUSED[name](x, index)
    finally:
        torch.use_deterministic_algorithms(False)
