"""The races and the demo report what happened. Nothing here judges a time."""

import contextlib
import json
import re
import shutil

import pytest
import torch

import vsum
from bench import count, counted, inputs, moments, report, sections
from bench.family import main as family
from bench.row import BARE, EARLIER, SLOW_FP64, Row
from tests.support.commands import ROOT, python, run
from vsum import _oracle as oracle
from vsum._paths import LIBRARY

ENTRIES = {
    "overwrites.py": """
def custom_kernel(data):
    total = data[0].double().sum().float()
    data[0].zero_()
    return total
""",
    "right.py": """
from task import input_t, output_t
from utils import DeterministicContext
def custom_kernel(data: input_t) -> output_t:
    with DeterministicContext():
        return data[0].double().sum().float()
""",
    "wrong.py": "def custom_kernel(data): return data[0].sum() * 2",
    "shaped.py": "def custom_kernel(data): return data[0].sum().view(1)",
    "remembers.py": """
known = {}
def custom_kernel(data): return known.setdefault(len(data[0]), data[0].sum())
""",
    "unbuildable.py": "raise RuntimeError('no compiler')",
    "crashes.py": "import os\ndef custom_kernel(data): os._exit(3)",
}


@pytest.fixture
def a_copy(tmp_path):
    """This build's library as another file, which the loader takes for another library."""
    return shutil.copy(LIBRARY, tmp_path)


def rows_in(folder):
    return [Row(**row) for row in json.loads((folder / "family.json").read_text())["rows"]]


@pytest.mark.parametrize("ranked", [False, True])
@pytest.mark.slow
def test_the_race(tmp_path, a_copy, device, ranked):
    # Each file costs a process, so each races in one mode only.
    files = [tmp_path / name for name in ENTRIES if (name == "remembers.py") == ranked]
    for file in files:
        file.write_text(ENTRIES[file.name])
    options = ["--sizes", "1000", "30000", "--runs", "5", "--out", tmp_path]
    options += ["--ranked", "--against", a_copy, "--skip", "CUB", "submission"] * ranked
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    done = python("-m", "bench", *files, *options, cwd=ROOT, env=hidden)

    record = json.loads((tmp_path / "race.json").read_text())
    assert (record["card"] is None) == (device == "cpu")
    rows = [Row(**row) for row in record["rows"]]
    failed = {name for row in rows for name in row.failures}
    if ranked:
        assert (record["failures"], failed) == ({}, {"remembers.py"})
        assert all({EARLIER, BARE} <= row.us.keys() for row in rows)
    else:
        assert record["failures"] == {
            "unbuildable.py": "RuntimeError: no compiler",
            "crashes.py": "exit status 3",
        }
        assert failed == {"wrong.py", "shaped.py"}
        assert all({"wrong.py", "right.py"} <= row.us.keys() for row in rows)
        assert [row.ulps["right.py"] for row in rows if row.label == "leaderboard"] == [0, 0]
    (cancelling,) = (row for row in rows if row.label == "cancelling")
    assert cancelling.ulps["vsum"] == 0 < cancelling.ulps["torch"]
    assert all(f"{name} FAILED" in done.stdout for name in failed)
    assert (tmp_path / "race.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.filterwarnings(
    "ignore:.*degrees of freedom"
)  # at this size, some columns have one row
def test_every_section_of_the_family(tmp_path, a_copy):
    options = ["--against", a_copy, "--slow-fp64", "--skip", "CUB", "--out", str(tmp_path)]
    family(["--mib", "0.02", "--runs", "1", *options])
    rows = rows_in(tmp_path)
    assert {row.section for row in rows} == set(sections.SECTIONS)
    for drawn in "random", "random-all":
        assert sum(row.section == drawn for row in rows) == 200
    for row in rows:
        assert (row.failures, row.checked > 0) == ({}, True), row.name
        assert {"vsum", "torch"} <= row.us.keys()
        is_old = re.match(
            "(sum|mean|vector_norm|get_total_norm|dot) (?!of order|.*where)", row.name
        )
        assert (EARLIER in row.us) == bool(is_old)
        assert (SLOW_FP64 in row.us) == (torch.cuda.is_available() and "CPU" not in row.name)

    family(["--redraw", str(tmp_path / "family.json"), "--out", str(tmp_path / "again")])
    picture = (tmp_path / "family.png").read_bytes()
    assert picture.startswith(b"\x89PNG")
    assert picture == (tmp_path / "again/family.png").read_bytes()


def test_the_family_reports_failures_and_goes_on(tmp_path, monkeypatch):
    def last_bit_of_last_output_wrong(*arguments, **options):
        result = mean(*arguments, **options)
        result.view(-1)[-1:].view(torch.int32).bitwise_xor_(1)
        return result

    def refuses(*arguments, **options):
        raise RuntimeError("no norms today")

    mean = vsum.mean
    monkeypatch.setattr(vsum, "mean", last_bit_of_last_output_wrong)
    monkeypatch.setattr(vsum, "vector_norm", refuses)
    options = ["--headline", "--match", " fp32", "--mib", "0.05", "--out", str(tmp_path)]
    with pytest.raises(SystemExit, match="some cases failed"):
        family(["dims", "norms", *options])

    rows = json.loads((tmp_path / "family.json").read_text())["rows"]
    outcomes = {(row["name"].split()[0], *row["failures"].values(), *row["us"]) for row in rows}
    (wrong,) = (outcome for outcome in outcomes if outcome[0] == "mean")
    assert wrong[1].startswith("output (63,) is ")
    assert outcomes - {wrong} == {
        ("sum", "vsum", "torch"),
        ("vector_norm", "no norms today", "torch"),
        ("dot", "vsum", "torch"),
    }


@pytest.mark.parametrize("wrong", [0, 1])
def test_a_variance_and_its_mean_are_both_checked(tmp_path, monkeypatch, wrong):
    def one_is_wrong(*arguments, **options):
        results = var_mean(*arguments, **options)
        results[wrong].view(torch.int32).bitwise_xor_(1)
        return results

    var_mean = vsum.var_mean
    monkeypatch.setattr(vsum, "var_mean", one_is_wrong)
    options = ["--match", "var_mean", "--mib", "0.01", "--runs", "1", "--out", str(tmp_path)]
    with pytest.raises(SystemExit, match="some cases failed"):
        family(["statistics-cpu", *options])
    (row,) = rows_in(tmp_path)
    assert row.failures["vsum"].startswith(f"output (63, {wrong}) is ")


@pytest.mark.parametrize("mask", moments.MASKS)
@pytest.mark.parametrize("function", [sections.Sum, sections.Mean, sections.Norm1, sections.Std])
def test_torch_does_the_same_work_under_a_mask(mask, function):
    for dim in None, 0, 1:
        case = function(torch.empty(40, 50, device="meta"), dim, mask=mask, threads=1)
        ours, torchs = (call() for call in moments.vsum_and_torch(case, *inputs.make(case, 0)))
        known = ours.isfinite()
        assert known.any()
        torch.testing.assert_close(ours[known], torchs.view(ours.shape)[known])


# A library with vsum's soname whose every sum is 7, which it learns from one of its own exports.
SEVENS = """
#include "vsum.h"
size_t vsum_cuda_workspace_size(void) { return 7; }
const char *vsum_status_message(vsum_status status) { return ""; }
vsum_status vsum_cuda_reduce(const vsum_reduction *r, void *w, size_t n, void *s, size_t m,
                             void *stream) {
  return 0;
}
vsum_status vsum_cpu_reduce(const vsum_reduction *reduction, const vsum_threads *threads) {
  *(float *)reduction->out = vsum_cuda_workspace_size();
  return 0;
}
"""


def test_each_build_runs_its_own_code(tmp_path):
    (tmp_path / "sevens.c").write_text(SEVENS)
    flags = ["-shared", "-fPIC", "-Wl,-soname,libvsum.so.1", f"-I{vsum.get_include()}"]
    run("cc", *flags, tmp_path / "sevens.c", "-o", tmp_path / "libvsum.so.1")
    options = ["--against", str(tmp_path / "libvsum.so.1"), "--out", str(tmp_path)]
    with pytest.raises(SystemExit, match="some cases failed"):
        family(["cpu", "--match", "sum fp32 262144 ", "--mib", "1", "--runs", "1", *options])
    (row,) = rows_in(tmp_path)
    assert list(row.failures) == [EARLIER]
    assert row.failures[EARLIER].startswith("output () is 7.0, not ")


def test_the_summary_names_what_became_slower():
    rows = [
        Row("dims", "level", None, us={"vsum": 101.9, EARLIER: 100}),
        Row("dims", "slower", None, us={"vsum": 102.1, EARLIER: 100}),
        Row("dims", "only its host", None, us={"vsum": 150, BARE: 50, EARLIER: 100}),
    ]
    _, by_section, heading, listed, *_ = report.summary(rows).splitlines()
    assert by_section.endswith("geometric mean 1.243 over 3, from 0.979 to 2.000")
    assert heading.startswith("1 cases are more than 2% slower")
    assert "0.979  slower" in listed


def test_clipping_scales_on_every_run_or_on_none(tmp_path, monkeypatch):
    def clip(parameters, limit, order):
        norm = real(parameters, limit, order)
        shares.append(round(limit / norm.item(), 3))
        return norm

    real, shares = vsum.clip_grad_norm_, []
    monkeypatch.setattr(vsum, "clip_grad_norm_", clip)
    options = ["--mib", "0.01", "--runs", "3", "--out", str(tmp_path)]
    family(["gradients", "--match", "clip_grad_norm_ bf16", *options])
    assert shares == [0.5] * 4 + [2] * 4


def test_ordinary_values_are_what_their_names_say():
    def made(values, dim=1):
        case = sections.Sum(torch.empty(64, 64, device="meta"), dim, values, threads=1)
        return inputs.make(case, 0)[0]

    assert made("a NaN").isnan().sum() == 1
    assert 20 < made("many NaNs").isnan().sum() < 80
    assert 1900 < made("half NaNs").isnan().sum() < 2200
    assert made("ties").unique().tolist() == [1, 1 + 2**-23]
    assert len(made("constant outputs").unique()) == 64
    assert not made("constant outputs").diff(dim=1).any()
    assert 20 < made("padded").any(1).sum() < 44
    assert made("all NaNs").isnan().all()
    assert made("many infinities").isposinf().any() & made("many infinities").isneginf().any()
    assert made("masked logits").isneginf().sum(1).tolist() == list(range(63, -1, -1))
    assert made("sharp softmax").amax(1).median() > 0.8
    assert made("centred", 0).sum(0).abs().max() < 1e-4 < made("centred", 0).sum(1).abs().max()
    assert (made("replicas", 0).std(0) < made("replicas", 0).mean(0).abs() / 50).all()


# As `ncu --csv --page raw` writes it: a call of two kernels, then a call of one.
NCU_LOG = """\
==PROF== Connected to process 7 (/usr/bin/python3)
==PROF== Disconnected from process 7
"ID","Kernel Name","Block Size","smsp__inst_executed.sum","smsp__inst_executed_pipe_fp64.sum",\
"smsp__inst_executed_pipe_xu.sum"
"","","","inst","inst","inst"
"0","at::cuda::<unnamed>::spin_kernel(long)","(1, 1, 1)","9,999","0","0"
"1","void first<float, 4>(Job, int)","(256, 1, 1)","3,000","200","50"
"2","void redo<float>(Job)","(256, 1, 1)","1,000","0","50"
"3","at::cuda::<unnamed>::spin_kernel(long)","(1, 1, 1)","9,999","0","0"
"4","void first<double, 4>(Job, int)","(256, 1, 1)","9000","2500","500"
"""


def test_counts_are_read_from_ncus_log(tmp_path, capsys):
    call = {"name": "a norm", "nbytes": 32_000, "budgeted": True}
    (tmp_path / "calls.json").write_text(json.dumps([call | {"fp64": f} for f in ("slow", "fast")]))
    (tmp_path / "ncu.csv").write_text(NCU_LOG)
    count.main(["--reread", "--out", str(tmp_path)])
    *_, line, verdict = capsys.readouterr().out.splitlines()
    assert line.split()[:6] == ["4.00", "0.300", "0.100", "9.00", "3.000", "0.500"]
    shares = dict(zip(count.CARDS, line.split()[6:], strict=False))
    # In GB/s, a B200 issues 148 * 128 * 1.965 / 9, and a B300's fp64 does 148 * 2 * 2.03 / 0.3.
    assert (shares["L4"], shares["B200"], shares["B300"]) == ("100", "52", "25")
    assert line.endswith("a norm; OVER in fp64")
    assert verdict.startswith("1 of 1 cases are over")

    (tmp_path / "ncu.csv").write_text(NCU_LOG.partition('"4"')[0])
    with pytest.raises(SystemExit, match="counted 1 of 2 calls"):
        count.main(["--reread", "--out", str(tmp_path)])


def test_every_counted_call_runs_behind_a_marker(tmp_path, monkeypatch):
    markers = []
    monkeypatch.setattr(torch.cuda, "_sleep", markers.append)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(torch.cuda.profiler, "profile", contextlib.nullcontext)
    counted.main(tmp_path / "calls.json", 0.05, [])
    calls = json.loads((tmp_path / "calls.json").read_text())
    assert len(markers) == len({(call["name"], call["fp64"]) for call in calls}) == len(calls)
    assert sum(call["budgeted"] for call in calls) == 2 * 3 * (3 + 4 * 4)


@pytest.mark.parametrize("values", ["giants", "cancelling"])
@pytest.mark.parametrize("function", [sections.Sum, sections.Dot])
@pytest.mark.parametrize("dim", [0, 1])
def test_hard_data_cancels_in_every_output(values, function, dim):
    case = function(torch.empty(6, 10, device="meta"), dim, values, threads=1)
    operands = inputs.make(case, 0)
    assert operands[0].abs().amax(dim).min() > (2.0**99 if values == "giants" else 0)
    totals = oracle.expected(case.function, *operands, dim=dim)
    assert totals.abs().max() <= (100 if values == "giants" else 0)


def test_the_demo():
    _, a_sum, model, clipping, sample = python("-m", "vsum").stdout.split("\n\n")

    def table(text):
        cells = [line.split() for line in text.splitlines()[2:]]
        return {name: (float(value), float(error)) for name, value, error, _ in cells}

    ordinary, _, cancelling = a_sum.rpartition("\n")
    (total, error), (_, torchs_error) = table(ordinary).values()
    assert error <= min(torchs_error, abs(total) * 2**-24)
    ours, *torchs = map(float, re.findall(r"-?\d+\.\d+", cancelling))
    assert ours == total not in torchs

    on, off = (line.split()[-3:-1] for line in model.splitlines()[2:])
    assert on == ["0", "0"]
    assert off[1] != "0"

    (norm, error), (_, torchs_error) = table(clipping).values()
    count = int(re.search(r"148 gradients, (\S+) values", clipping)[1].replace(",", ""))
    assert norm == pytest.approx(count**0.5, rel=1e-2)
    assert error <= min(torchs_error, norm * 2**-24)

    on, off = (line.split()[-2] for line in sample.splitlines()[2:4])
    assert on == "0"
    assert (off == "0") == ("kept its bits" in sample)
