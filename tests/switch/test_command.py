"""`vsum run` and `vsum audit`."""

import json
import os
import shutil
import signal
import subprocess
import sys
from unittest import mock

import pytest

from tests.support.commands import ROOT, environment, python, run
from vsum import _launch
from vsum.__main__ import main

AUDITED = ROOT / "tests/programs/audited.py"
STARTUP = ROOT / "python/vsum/_startup"


def command(*arguments, env=None, **options):
    """Runs what the command would become, which saves its own import of torch."""
    with (
        mock.patch.dict(os.environ, environment(**env or {})),
        mock.patch("sys.argv", ["vsum", *map(str, arguments)]),
        mock.patch("signal.signal"),
        mock.patch("os.execvpe") as execute,
    ):
        main()
    _, program, variables = execute.call_args.args
    return run(*program, env=variables, **options)


def reports_in(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def test_arguments_input_and_signals_pass_through():
    script = 'printf "%s|" "$$" "$@"; cat; kill -PIPE $$'
    arguments = ["sh", "-c", script, "sh", "--layers", "", "a b", "--", "-h"]
    with subprocess.Popen(
        [sys.executable, "-m", "vsum", "run", *arguments],
        env=environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        printed, _ = process.communicate("input")
    assert printed == f"{process.pid}|--layers||a b|--|-h|input"
    assert process.returncode == -signal.SIGPIPE


@pytest.mark.parametrize("has_own", [False, True])
def test_a_python_without_torch_loads_nothing_more(tmp_path, has_own):
    if has_own:
        (tmp_path / "sitecustomize.py").write_text("print('own')")
    program = "import sys; print(sys.path, sorted(set(sys.modules) - {'_vsum_startup'})); exit(3)"
    options = {"env": {"PYTHONPATH": str(tmp_path)}, "check": False}
    plain = python("-c", program, **options)
    under = command("run", "--", sys.executable, "-c", program, **options)
    assert (under.stdout, under.stderr, under.returncode) == (plain.stdout, "", 3)
    assert under.stdout.startswith("own") == has_own


def test_a_python_with_torch_and_no_vsum_says_so_once(tmp_path):
    """Here the installed hook starts it, as when a script has replaced PYTHONPATH."""
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    (site,) = tmp_path.glob("lib/*/site-packages")
    (site / "torch.py").touch()
    for name in "vsum.pth", "_vsum_startup.py":
        shutil.copy(STARTUP / name, site)
    program = """
import importlib.util, subprocess, sys
assert importlib.util.find_spec("torch")
print("found", file=sys.stderr)
import torch
subprocess.run([sys.executable, "-I", "-c", "import torch"], check=True)
"""
    other = tmp_path / "bin/python"
    found, said = command("run", other, "-I", "-c", program).stderr.splitlines()
    assert found == "found"
    assert said.startswith(f"vsum: the switch is off in {other}")
    assert run(other, "-I", "-c", program).stderr == "found\n"


def test_the_options_hold_even_if_vsum_is_imported_first():
    program = """
import vsum
import os, torch
assert torch.tensor([[2.0**60, 1, -(2.0**60)]]) @ torch.ones(3, 1) == 1
assert torch.are_deterministic_algorithms_enabled() and torch.backends.cudnn.deterministic
assert not torch.utils.deterministic.fill_uninitialized_memory
assert os.environ["CUBLAS_WORKSPACE_CONFIG"] in (":4096:8", ":16:8")
torch.backends.cudnn.benchmark = True
assert not torch.backends.cudnn.benchmark and not torch.cuda.is_initialized()
"""
    done = command("run", "--layers", "--deterministic", sys.executable, "-c", program)
    assert "cudnn.benchmark stays off" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["run"], 2, "name the command"),
        (["run", "no-such-program"], 127, "vsum: cannot run 'no-such-program'"),
        (["run", str(ROOT / "README.md")], 126, "as in `python train.py`"),
        (["audit", "--steps", "0", "no-such-program"], 2, "use 1 or more"),
        (["audit", "--json", "/dev/null/a", "no-such-program"], 2, "give --json another"),
    ],
)
def test_a_bad_command(arguments, status, message, capsys):
    with (
        mock.patch("sys.argv", ["vsum", *arguments]),
        mock.patch("signal.signal"),
        pytest.raises(SystemExit) as stop,
    ):
        main()
    assert stop.value.code == status
    assert message in capsys.readouterr().err


def test_a_variable_that_the_command_did_not_set(monkeypatch):
    monkeypatch.setenv("VSUM_RUN", "1")
    with pytest.raises(RuntimeError, match="vsum: VSUM_RUN is '1'"):
        _launch.follow_environment()


def test_an_audit_of_the_first_steps(tmp_path):
    file = tmp_path / "report.json"
    file.write_text("from an earlier audit\n")
    done = command("audit", "--steps=2", "--json", file, sys.executable, AUDITED, "fork")
    (report,) = reports_in(file)
    assert [row["calls"] for row in report["operators"] if row["operator"] == "aten::mean"] == [2]
    assert "aten::embedding_dense_backward" in report["exact"]
    assert "aten::mm" in report["inexact"]
    assert (done.stderr.count("vsum audit"), report["varying"]) == (1, [])
    assert len(done.stdout.split()) == 1  # it ran to its end


@pytest.mark.slow
def test_a_forked_worker_reports_only_its_own_calls(tmp_path):
    command("audit", "--json", tmp_path / "report.json", sys.executable, AUDITED, "fork")
    worker, parent = reports_in(tmp_path / "report.json")
    assert (worker["varying"], worker["inexact"]) == (["planted::in_worker"], [])
    assert (worker["worker"], parent["worker"], parent["varying"]) == (0, None, [])


@pytest.mark.slow
def test_each_rank_reports_apart_and_trains_as_it_would(tmp_path, device):
    launcher = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
    job = sys.executable, *launcher, "--nproc-per-node=2", AUDITED, "spawn"
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}
    options = {"env": {"GLOO_SOCKET_IFNAME": "lo"} | hidden, "cwd": tmp_path}
    done = command("audit", "--json", tmp_path / "report.json", *job, **options)
    reports = {
        (each["rank"], each["worker"]): each for each in reports_in(tmp_path / "report.json")
    }
    assert {who: each["varying"] for who, each in reports.items()} == {
        (0, None): [],
        (0, 0): ["planted::in_worker"],
        (1, None): ["planted::in_rank", "planted::in_worker"],
    }
    assert "c10d::allreduce_" in reports[0, None]["inexact"]
    assert done.stderr.count("rounded by") == 3
    assert done.stdout == command("run", *job, **options).stdout != ""
