"""What scatter sums refuse, that a refusal changes nothing, and that its advice works."""

import itertools
import math
import re

import pytest
import torch

import vsum
from tests.support.commands import python
from tests.support.functions import assert_same_bits
from tests.support.scatters import SCATTERS, arguments, check_scatter, index_for

FORMS = [*SCATTERS, *(f"{function}_" for function in SCATTERS)]
SOURCE_NAMES = {"index_add": "source", "scatter_add": "src"}

pytestmark = pytest.mark.filterwarnings("ignore:.*(nested tensors|Sparse invariant)")


@pytest.mark.parametrize("function", SCATTERS)
def test_shapes_and_dims_are_taken_or_refused_as_torch_does(function):
    shapes = [(), (0,), (1,), (2,), (3,), (1, 1), (2, 0), (0, 2), (2, 2), (2, 3), (3, 2)]
    taken = 0
    for *sizes, dim in itertools.product(shapes, shapes, shapes, [-3, -1, 0, 1]):
        x, index, source = torch.ones(sizes[0]), torch.zeros(sizes[1]).long(), torch.ones(sizes[2])
        try:
            result = getattr(vsum, function)(x, dim, index, source)
        except (IndexError, RuntimeError) as error:
            result = str(error)
        try:
            right = getattr(torch, function)(x, dim, index, source)
        except (IndexError, RuntimeError):
            # Where there is nothing to add, torch looks at the index for some shapes only.
            assert str(result).startswith("vsum: ") or not source.numel(), (sizes, dim)
            continue
        if source.numel() and not x.numel() and "index holds 0" in str(result):
            continue  # nor does it always look at the index if there is nothing to add to
        assert not isinstance(result, str), (sizes, dim, result)
        assert torch.equal(result, right), (sizes, dim)
        taken += 1
    assert taken > 30


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
@pytest.mark.parametrize(
    ("bad", "index_type"),
    [(-1, torch.int32), (6, torch.int32), (2**32, torch.int64), (-(2**63), torch.int64)],
)
def test_a_bad_index_on_the_cpu(form, dtype, bad, index_type):
    x, index, source = arguments(form, "cpu")
    x, index = x.to(dtype), index.to(index_type)
    index.view(-1)[-1] = bad
    before = x.clone()
    with pytest.raises(IndexError, match=f"vsum: index holds {bad}, .* below 6"):
        getattr(vsum, form)(x, 0, index, source.to(dtype))
    assert_same_bits(x, before)


@pytest.mark.parametrize("form", FORMS)
def test_no_index_is_in_the_range_of_an_empty_x(device, form):
    x, index, source = arguments(form, device)
    with pytest.raises(IndexError, match=r"vsum: index holds .* below 0"):
        getattr(vsum, form)(x[:0], 0, index, source)


@pytest.mark.gpu
@pytest.mark.parametrize(("rows", "width", "bad"), [(10**5, 128, 2**40), (10**6, 1, -1), (8, 5, 3)])
def test_a_bad_index_on_cuda(rows, width, bad):
    program = """
import sys, torch, vsum
rows, width, bad = map(int, sys.argv[1:])
index = torch.tensor([0, 1, bad, 2] * (rows // 4), device="cuda")
x, source = torch.zeros(3, width, device="cuda"), torch.ones(rows, width, device="cuda")
vsum.index_add_(x, 0, index, source)
torch.cuda.synchronize()
"""
    done = python("-c", program, rows, width, bad, check=False)
    assert done.returncode
    assert "device-side assert" in done.stderr
    assert "illegal memory access" not in done.stderr


def faults(form, device):
    """Pairs of an argument's name and a wrong value for it, whose remedy is code."""
    x, index, source = arguments(form, device, sources=6)
    name = SOURCE_NAMES[form.removesuffix("_")]
    good = {"x": x, "dim": 0, "index": index, name: source}
    yield good, "index", index.short()
    yield good, name, source.double()
    yield good, "x", x.to(torch.float8_e4m3fn)
    if device == "cpu":
        yield good, "index", index.tolist()
    else:
        yield good, "index", index.cpu()
        yield good, name, source.cpu()
    if name == "source":
        yield good, "index", index.view(2, 3)
    else:
        yield good, name, source[:1]
    if form.endswith("_"):
        yield good, "x", x[:1].expand_as(x)
        yield good, name, x


@pytest.mark.parametrize("form", FORMS)
def test_each_remedy_works(device, form):
    for good, name, wrong in faults(form, device):
        given, before = good | {name: wrong}, good["x"].clone()
        with pytest.raises((IndexError, RuntimeError, TypeError), match=r"^vsum: ") as refusal:
            getattr(vsum, form)(**given)
        assert_same_bits(good["x"], before)
        code = re.search(r"(?:use|as) ([\w.]+\([\w.]*\))", str(refusal.value))[1]
        given[name] = eval(code, {"torch": torch, **given})
        check_scatter(form.removesuffix("_"), *given.values())


@pytest.mark.parametrize("form", FORMS)
def test_other_refusals(device, form):
    x, index, source = arguments(form, device)
    freed = source.clone()
    freed.untyped_storage().resize_(0)
    nested = torch.nested.nested_tensor([x, x[:2]])
    for error, words, given in [
        (IndexError, "dim 2 is out of range", (x, 2, index, source)),
        (IndexError, "is out of range", (x, 2**63, index, source)),
        (TypeError, "dim is None", (x, None, index, source)),
        (TypeError, "dim is True", (x, True, index, source)),
        (TypeError, "is a float", (x, 0, index, math.pi)),
        (RuntimeError, "bytes of storage", (x, 0, index, freed)),
        (RuntimeError, "sparse", (x, 0, index, source.to_sparse())),
        (RuntimeError, "nested", (nested, 0, index, source)),
        (RuntimeError, "shape", (x[:, :3], 0, index, source)),
    ]:
        with pytest.raises(error, match=f"^vsum: .*{words}"):
            getattr(vsum, form)(*given)


@pytest.mark.parametrize("function", SCATTERS)
def test_what_only_a_form_in_place_refuses(device, function):
    in_place = getattr(vsum, f"{function}_")
    words = torch.zeros(8, dtype=torch.int64, device=device)
    x = words.view(torch.float64)
    with pytest.raises(RuntimeError, match="vsum: index shares memory with x"):
        in_place(x, 0, words[:4], torch.ones_like(x[:4]))
    index = index_for(function, words[:4].clone(), x[:4])
    with pytest.raises(RuntimeError, match="shares memory with x"):
        in_place(x[:5], 0, index, x[4:])
    with torch.inference_mode():
        frozen = x.clone()
        in_place(frozen, 0, index, torch.ones_like(x[:4]))
    with pytest.raises(RuntimeError, match="vsum: x is an inference tensor"):
        in_place(frozen, 0, index, torch.ones_like(x[:4]))
    with pytest.raises(RuntimeError, match="leaf Variable"):
        in_place(x.detach().requires_grad_(), 0, index, torch.ones_like(x[:4]))
    assert (x.count_nonzero().item(), frozen[0].item()) == (0, 4)
    in_place(x[:4], 0, index, x[4:])  # neighbours do not overlap


@pytest.mark.slow
def test_a_dtensor_is_refused():
    program = """
import pytest, torch, vsum
import torch.distributed as dist
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
mesh = init_device_mesh("cpu", (1,))
good = {"x": torch.ones(2), "dim": 0, "index": torch.tensor([1, 1]), "src": torch.ones(2)}
for name in "x", "index", "src":
    sharded = distribute_tensor(good[name], mesh, [Shard(0)])
    for form in vsum.index_add, vsum.index_add_, vsum.scatter_add, vsum.scatter_add_:
        with pytest.raises(TypeError, match="is a DTensor.*full_tensor"):
            form(*(good | {name: sharded}).values())
    assert vsum.scatter_add(**good | {name: sharded.full_tensor()}).tolist() == [1, 3]
dist.destroy_process_group()
"""
    python("-c", program, env={"GLOO_SOCKET_IFNAME": "lo"})
