"""The races and the demo report what happened. Nothing here judges a time."""

import json
import re

import pytest
import torch

import vsum
from bench import oracle
from bench.family import inputs, sections
from bench.family.__main__ import main as family
from tests.support.commands import ROOT, python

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


@pytest.mark.parametrize("ranked", [False, True])
def test_the_race(tmp_path, device, ranked):
    for name, text in ENTRIES.items():
        (tmp_path / name).write_text(text)
    options = ["--sizes", "1000", "30000", "--runs", "5", "--out", tmp_path] + ["--ranked"] * ranked
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    done = python(
        "-m", "bench", *(tmp_path / name for name in ENTRIES), *options, cwd=ROOT, env=hidden
    )

    record = json.loads((tmp_path / "race.json").read_text())
    assert (record["card"] is None) == (device == "cpu")
    assert record["failures"] == {
        "unbuildable.py": "RuntimeError: no compiler",
        "crashes.py": "exit status 3",
    }
    failed = {row["contender"] for row in record["rows"] if row["failure"]}
    assert failed == {"wrong.py", "shaped.py", *["remembers.py"] * ranked}
    assert all(row["us"] for row in record["rows"] if row["contender"] == "wrong.py")
    right = [
        r for r in record["rows"] if (r["contender"], r["data"]) == ("right.py", "leaderboard")
    ]
    assert [row["ulps"] for row in right] == [0, 0]
    cancelling = {row["contender"]: row for row in record["rows"] if row["data"] == "cancelling"}
    assert cancelling["vsum op"]["ulps"] == 0 < cancelling["torch.sum"]["ulps"]
    assert cancelling["right.py"]["us"] is not None
    assert "wrong.py" in done.stdout
    assert (tmp_path / "race.png").read_bytes().startswith(b"\x89PNG")


def test_every_section_of_the_family(tmp_path):
    family(["--mib", "0.05", "--runs", "1", "--out", str(tmp_path)])
    rows = json.loads((tmp_path / "family.json").read_text())["rows"]
    assert {row["section"] for row in rows} == set(sections.SECTIONS)
    assert sum(row["section"] == "random" for row in rows) == 200
    for row in rows:
        assert (row["failures"], row["checked"] > 0) == ({}, True), row["name"]
        assert {"vsum", "torch"} <= row["us"].keys()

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


@pytest.mark.parametrize("values", ["giants", "cancelling"])
@pytest.mark.parametrize("function", [sections.Sum, sections.Dot])
@pytest.mark.parametrize("dim", [0, 1])
def test_hard_data_cancels_in_every_output(values, function, dim):
    case = function(torch.empty(6, 10, device="meta"), dim, values)
    operands = inputs.operands(case, 0, torch.device("cpu"))
    assert operands[0].abs().amax(dim).min() > (2.0**99 if values == "giants" else 0)
    totals = oracle.expected(case.function, *operands, dim=dim)
    assert totals.abs().max() <= (100 if values == "giants" else 0)


def test_the_demo():
    _, a_sum, rows, clipping = python("-m", "vsum").stdout.split("\n\n")

    def table(text):
        cells = [line.split() for line in text.splitlines()[2:]]
        return {name: (float(value), float(error)) for name, value, error, _ in cells}

    errors = {name: error for name, (_, error) in table(a_sum).items()}
    assert errors["vsum.sum(x)"] < 1e-3 < min(errors["torch.sum(x)"], errors["x.double().sum()"])

    ours, torchs = re.findall(r"sum\(x, 1\)(.*)  (\d+) of 256", rows)
    assert (len(set(ours[0].split())), ours[1]) == (1, "0")
    assert (len(set(torchs[0].split())) > 1) == (torchs[1] != "0") == ("kept its bits" not in rows)

    (norm, error), (_, torchs_error) = table(clipping).values()
    count = int(re.search(r"148 gradients, (\S+) values", clipping)[1].replace(",", ""))
    assert norm == pytest.approx(count**0.5, rel=1e-2)
    assert error <= torchs_error
