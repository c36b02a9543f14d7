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
from tests.support.scatters import expected_scatter
from tests.support.tensors import noise
from vsum._oracle import bits, expected
from vsum._paths import LIBRARY

FIXTURES = ROOT / "tests/fixtures"

# Each release's pickled accumulator holds a great power of two, -3, and its type's least value.
PICKLED = {
    "354cf57": (torch.float32, 2.0**100),
    "d56a4e4": (torch.float64, 2.0**1000),
    "8322a3a": (torch.float64, 2.0**900),
}
LATEST = FIXTURES / "8322a3a"
C_PROGRAMS = sorted(FIXTURES.glob("*/program.c"))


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


def test_the_pickled_statistics():
    statistics = pickle.loads((LATEST / "statistics.pkl").read_bytes())
    assert (statistics.count().tolist(), statistics.mean().tolist()) == ([3, 3], [-1, 3])
    assert statistics.var()[1] == 7


def check_the_program(module, device):
    x, index = noise(120).view(4, 30), torch.tensor([2, 0, 2, 2])
    out, table = torch.zeros(1), torch.zeros(4, 30)
    states = [torch.zeros(words, dtype=torch.int64) for words in (14, 38)]
    inputs = [each.to(device) for each in (x, index, out, *states, table)]
    once = expected_scatter("index_add", table, 0, index, x)
    right = [
        expected_scatter("index_add", once, 0, index, x),
        *[expected("sum", x)] * 2,
        expected("mean", x, dim=1),
        expected("dot", x, x, dim=0),
        expected("nansum", x, dim=0),
        expected("var", x, dim=1),
        norm_of_list([x, x]),
        *[expected("sum", x.repeat(2, 1))] * 2,
        expected("var", x),
        *[expected_scatter("index_add", x, 0, index, x)] * 2,
    ]
    for i, pair in enumerate(zip((inputs[-1], *module(*inputs)), right, strict=True)):
        assert_same_bits(*pair, f"result {i}")


def test_the_exported_program(device):
    program = move_to_device_pass(torch.export.load(LATEST / "every-op.pt2"), device)
    for form in (program, program.run_decompositions()):
        check_the_program(form.module(), device)


def test_the_schemas():
    for schema in (LATEST / "schemas.txt").read_text().splitlines():
        name = schema.removeprefix("vsum::").partition("(")[0]
        assert str(getattr(torch.ops.vsum, name).default._schema) == schema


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
        (vsum.var, lambda x, dim=..., *, correction=..., keepdim=..., dtype=..., where=...: None),
        (vsum.index_add, lambda x, dim, index, source: None),
        (vsum.scatter_add, lambda x, dim, index, src: None),
        (vsum.use_exact_reductions, lambda mode=...: None),
        (vsum.Statistics, lambda shape=..., device=..., *, dtype=...: None),
        (vsum.Statistics.add, lambda self, x, dim=..., *, where=...: None),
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


@pytest.mark.parametrize("program", C_PROGRAMS, ids=lambda path: path.parent.name)
def test_the_c_program(program, tmp_path):
    run(need("gcc"), "-std=c11", program, *linked_to(LIBRARY), cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout == "cpu passed\n"
    assert "libvsum.so.1 " in run("ldd", tmp_path / "a.out").stdout


@pytest.mark.gpu
@pytest.mark.parametrize("program", C_PROGRAMS, ids=lambda path: path.parent.name)
def test_the_c_program_on_cuda(program, tmp_path):
    linking = [f"-L{LIBRARY.parent}", f"-l:{LIBRARY.name}", f"-Xlinker=-rpath={LIBRARY.parent}"]
    run(need("nvcc"), "-DWITH_CUDA", program, *linking, cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout == "cpu passed\ncuda passed\n"
