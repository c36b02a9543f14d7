"""Programs written against a release keep working. Its fixtures are never regenerated."""

import inspect
import pickle

import pytest
import torch
from torch.export.passes import move_to_device_pass

import vsum
from tests.support.c_programs import linked_to
from tests.support.commands import ROOT, need, python, run
from tests.support.functions import assert_same_bits, norm_of_list
from tests.support.tensors import RESULT_TYPES, hidden_under_giants, noise
from vsum._oracle import bits, expected, expected_bits
from vsum._paths import LIBRARY

FIXTURES = ROOT / "tests/fixtures"

# Each release's pickled accumulator holds a great power of two, -3, and its type's least value.
PICKLED = {"354cf57": (torch.float32, 2.0**100), "d56a4e4": (torch.float64, 2.0**1000)}


@pytest.fixture(params=PICKLED)
def release(request):
    return FIXTURES / request.param


def assert_is_the_pickled_total(accumulator, release, device):
    dtype, power = PICKLED[release.name]
    assert (type(accumulator), accumulator.device.type) == (vsum.Accumulator, device)
    assert (accumulator.dtype, accumulator.result().item()) == (dtype, power)
    accumulator.add(torch.tensor([-power, 3], dtype=dtype))
    assert bits(accumulator.result()) == 1


def test_the_pickle(release):
    accumulator = pickle.loads((release / "accumulator.pkl").read_bytes())
    assert_is_the_pickled_total(accumulator, release, "cpu")


@pytest.mark.parametrize(
    ("map_location", "device"),
    [
        ("cpu", "cpu"),
        (torch.device("cpu"), "cpu"),
        ({"cuda:0": "cpu"}, "cpu"),
        (lambda storage, _: storage, "cpu"),
        pytest.param(None, "cuda", marks=pytest.mark.gpu),
        pytest.param("cuda:0", "cuda", marks=pytest.mark.gpu),
    ],
)
def test_the_cuda_pickle_goes_where_a_tensor_would(release, map_location, device):
    with torch.serialization.safe_globals([vsum.Accumulator]):
        accumulator = torch.load(release / "accumulator-cuda.pt", map_location=map_location)
    assert_is_the_pickled_total(accumulator, release, device)


def check_the_program_of_354cf57(module, device):
    x = hidden_under_giants(noise(500, device=device))
    once, twice = ([expected_bits(values, t) for t in RESULT_TYPES] for values in (x, x.repeat(2)))
    outs = [x.new_zeros(1, dtype=dtype) for dtype in RESULT_TYPES]
    results = module(x, *outs, *(x.new_zeros(14, dtype=torch.int64) for _ in range(2)))
    assert [bits(t) for t in (*outs, *results)] == [*once, once[0], *once, *twice]


def check_the_program_of_d56a4e4(module, device):
    x, y = noise(120).view(4, 30), noise(120, torch.float64, seed=1).view(4, 30) / 3
    outs = [torch.zeros(1, dtype=dtype, device=device) for dtype in (torch.bfloat16, torch.float64)]
    states = [torch.zeros(words, dtype=torch.int64, device=device) for words in (14, 71)]
    results = module(x.to(device), y.to(device), *outs, *states)
    right = [
        expected("sum", x, dtype=torch.bfloat16)[None],
        expected("sum", y)[None],
        expected("sum", x),
        expected("sum", x, dtype=torch.float64),
        expected("sum", x),
        expected("sum", torch.cat([x, y])),
        expected("sum", x, dim=1, dtype=torch.bfloat16),
        expected("sum", x > 0, dim=0),
        expected("sum", torch.complex(x, -x), dtype=torch.float64),
        expected("mean", y, dim=0, keepdim=True),
        expected("vector_norm", x, dim=-1, dtype=torch.float16),
        expected("dot", x, y, dim=1),
        norm_of_list([x, y]),
        expected("mean", x, dim=0),
        norm_of_list([x, x]),
    ]
    for i, pair in enumerate(zip((*outs, *results), right, strict=True)):
        assert_same_bits(*pair, f"result {i}")


def test_the_exported_program(release, device):
    check = {"354cf57": check_the_program_of_354cf57, "d56a4e4": check_the_program_of_d56a4e4}
    program = move_to_device_pass(torch.export.load(release / "every-op.pt2"), device)
    for form in (program, program.run_decompositions()):
        check[release.name](form.module(), device)


def test_the_schemas(release):
    for schema in (release / "schemas.txt").read_text().splitlines():
        name = schema.removeprefix("vsum::").partition("(")[0]
        assert str(getattr(torch.ops.vsum, name).default._schema) == schema


def test_the_old_sum_keeps_its_derivative_and_vmap_rule(device):
    x = torch.tensor([[2.0**60, 1, -(2.0**60)], [1, 2, 4]], device=device)
    gradients, totals = torch.vmap(torch.func.grad_and_value(torch.ops.vsum._total))(x)
    assert (gradients.tolist(), totals.tolist()) == ([[1] * 3] * 2, [1, 7])


def released_get_total_norm(
    tensors, norm_type=..., error_if_nonfinite=..., foreach=..., *, group=...
): ...


def released_clip_grad_norm_(
    parameters, max_norm, norm_type=..., error_if_nonfinite=..., foreach=..., *, group=...
): ...


@pytest.mark.parametrize(
    ("function", "released"),
    [
        (vsum.sum, lambda x, dim=..., keepdim=..., *, dtype=...: None),
        (vsum.mean, lambda x, dim=..., keepdim=..., *, dtype=...: None),
        (vsum.vector_norm, lambda x, ord=..., dim=..., keepdim=..., *, dtype=...: None),
        (vsum.dot, lambda x, y, *, dim=..., keepdim=..., dtype=...: None),
        (vsum.get_total_norm, released_get_total_norm),
        (vsum.clip_grad_norm_, released_clip_grad_norm_),
        (vsum.get_include, lambda: None),
        (vsum.get_library_dir, lambda: None),
        (vsum.Accumulator, lambda device=..., *, dtype=...: None),
        (vsum.Accumulator.add, lambda self, batch: None),
        (vsum.Accumulator.merge, lambda self, other: None),
        (vsum.Accumulator.all_reduce, lambda self, group=...: None),
        (vsum.Accumulator.result, lambda self, dtype=...: None),
        (vsum.Accumulator.reset, lambda self: None),
        (vsum.Accumulator.state_dict, lambda self: None),
        (vsum.Accumulator.load_state_dict, lambda self, state_dict: None),
    ],
)
def test_every_old_call_binds_as_it_did(function, released):
    old, new = inspect.signature(released).parameters.values(), inspect.signature(function)
    by_name = {p.name: p.name for p in old}
    required = {p.name: p.name for p in old if p.default is p.empty}
    by_position = [p.name for p in old if p.kind is not p.KEYWORD_ONLY]
    assert new.bind(**by_name).arguments == by_name
    assert new.bind(**required).arguments == required
    assert new.bind(*by_position).arguments == {name: name for name in by_position}


def test_the_old_defaults():
    x, accumulator = torch.ones(3, dtype=torch.bfloat16), vsum.Accumulator()
    accumulator.add(x)
    assert (vsum.sum(x).dtype, accumulator.result().dtype) == (torch.float32, torch.float32)
    assert (accumulator.device, accumulator.state_dict()["version"]) == (torch.device("cpu"), 1)
    functions = {"sum", "mean", "vector_norm", "dot", "get_total_norm", "clip_grad_norm_"}
    assert {"Accumulator", "get_include", "get_library_dir", *functions} <= set(vsum.__all__)


def test_the_generators_flags(tmp_path):
    program = """
import runpy, sys
for flags in sys.argv[1:]:
    sys.argv = ["", *flags.split()]
    runpy.run_module("vsum.submission", run_name="__main__")
"""
    calls = ["", "--check", "--gpu b200 -o b.py", "--gpu B200 --check --output b.py"]
    calls += ["--gpu A100 --output a.py", "--gpu H100 -o h.py", "--gpu L4 -o -"]
    assert "#!POPCORN gpu L4\n" in python("-c", program, *calls, cwd=tmp_path).stdout
    cards = {file.name: file.read_text().splitlines()[1].split()[-1] for file in tmp_path.iterdir()}
    assert cards == {"submission.py": "H100", "b.py": "B200", "a.py": "A100", "h.py": "H100"}


def test_the_c_program(release, tmp_path):
    run(need("gcc"), "-std=c11", release / "program.c", *linked_to(LIBRARY), cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout == "cpu passed\n"
    assert "libvsum.so.1 " in run("ldd", tmp_path / "a.out").stdout


@pytest.mark.gpu
def test_the_c_program_on_cuda(release, tmp_path):
    linking = [f"-L{LIBRARY.parent}", f"-l:{LIBRARY.name}", f"-Xlinker=-rpath={LIBRARY.parent}"]
    run(need("nvcc"), "-DWITH_CUDA", release / "program.c", *linking, cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout == "cpu passed\ncuda passed\n"
