"""The race reports what happened. Nothing here judges a time."""

import json

import pytest

from .helpers import ROOT, python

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


def test_the_demo():
    lines = python("-m", "vsum").stdout.splitlines()
    errors = {line.split()[0]: float(line.split()[2]) for line in lines[-3:]}
    assert (
        errors["torch.ops.vsum.sum"] < 1e-3 < min(errors["torch.sum"], errors["x.double().sum()"])
    )
