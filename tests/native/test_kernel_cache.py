"""Kernels are compiled at first use, once, whatever happens to the processes and to the disk."""

import os
import re
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.c_programs import emulated
from tests.support.commands import ROOT, environment, need, python, run
from tests.support.kernels import compile_into, entries_in
from vsum._kernel_cache import capability_of, common_kernels
from vsum._loader import _cache_folder
from vsum._paths import CSRC, LIBRARY

COMPILING = "vsum: compiling GPU kernels"
QUICK = "cuda/kernels/clip.cuh clip_kernel<TypeOf<1>>"
OTHER = "cuda/kernels/clip.cuh clip_kernel<TypeOf<2>>"
KEPT = ["success, kept"]


class Machine:
    """The built library on the emulated card, with a g++ that counts its runs."""

    def __init__(self, folder):
        self.folder = folder
        self.env = {
            "LD_LIBRARY_PATH": f"{folder}:{emulated().make('emulated')}",
            "PATH": f"{folder}:{os.environ['PATH']}",
            "TORCH_EXTENSIONS_DIR": str(folder / "a cache"),
            "TMPDIR": str(folder),
        }
        script = f'#!/bin/sh\necho >>"{folder}/compiles"\neval "$FIRST"\nexec {need("g++")} "$@"\n'
        (folder / "compiles").touch()
        (folder / "g++").write_text(script)
        (folder / "g++").chmod(0o755)

    def start(self, **env):
        return subprocess.Popen(
            [sys.executable, "tests/programs/first_calls.py", LIBRARY],
            env=environment(**self.env | env),
            cwd=ROOT,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def sum(self, **env):
        return self.start(**env).communicate(timeout=120)

    def compiles(self):
        return len((self.folder / "compiles").read_text())


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_many_ranks_of_many_threads_compile_once_and_say_so_once(machine):
    outputs = [rank.communicate(timeout=120) for rank in [machine.start() for _ in range(6)]]
    assert {out for out, _ in outputs} == {"7.0\n"}
    assert max(err.count(COMPILING) for _, err in outputs) == 1
    assert machine.sum() == ("7.0\n", "")
    assert machine.compiles() == 1


def test_a_rank_that_is_killed_as_it_compiles_holds_up_no_other(machine):
    killed = machine.start(FIRST="sleep 600")
    deadline = time.monotonic() + 120
    while not machine.compiles():
        assert time.monotonic() < deadline
        time.sleep(0.02)
    waiting = machine.start()
    assert COMPILING in waiting.stderr.readline()
    os.killpg(killed.pid, signal.SIGKILL)
    killed.communicate()
    assert waiting.communicate(timeout=120)[0] == "7.0\n"
    assert machine.sum() == ("7.0\n", "")
    assert machine.compiles() == 2


def test_a_home_that_cannot_be_written(machine):
    out, err = machine.sum(TORCH_EXTENSIONS_DIR="", XDG_CACHE_HOME="", HOME="/proc")
    assert out == "7.0\n"
    assert len(re.findall("vsum: cannot keep kernels in /proc/.* TORCH_EXTENSIONS_DIR", err)) == 1


def test_a_failure_to_compile_is_reported_and_not_kept(machine):
    out, err = machine.sum(FIRST="cat >/dev/null; exit 1")
    assert out.startswith("vsum: NVRTC did not compile a kernel")
    assert "vsum: NVRTC 13.0 did not compile cuda/kernels/whole" in err
    assert machine.sum()[0] == "7.0\n"


@pytest.mark.parametrize(
    ("library", "message"),
    [("libcuda.so.1", "there is no CUDA driver"), ("libnvrtc.so.13", "NVRTC 12 or 13")],
)
def test_a_missing_library_is_named(machine, library, message):
    """One that has none of the functions hides those that this machine may have."""
    run(need("gcc"), "-shared", "-x", "c", "/dev/null", "-o", machine.folder / library)
    assert re.fullmatch(f"vsum: {message}.*; install .*\n", machine.sum()[0])


@pytest.mark.parametrize("given", ["TORCH_EXTENSIONS_DIR", "XDG_CACHE_HOME", "HOME"])
def test_the_cache_is_beside_the_bindings(machine, monkeypatch, given):
    env = {"TORCH_EXTENSIONS_DIR": "", "XDG_CACHE_HOME": ""} | {given: str(machine.folder / "new")}
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert f"into {_cache_folder() / 'kernels'}\n" in machine.sum(**env)[1]
    assert len(list((_cache_folder() / "kernels").iterdir())) == 1


def digest_of(content):
    """FNV-1a in 128 bits."""
    digest = 0x6C62272E07BB014262B821756295C58D
    for byte in content:
        digest = (digest ^ byte) * (2**88 + 0x13B) % 2**128
    return f"{digest:032x}"


def test_a_damaged_file_is_compiled_again(tmp_path):
    assert compile_into(tmp_path, 90, [QUICK]) == KEPT
    (file,) = tmp_path.glob("vsum/kernels/*")
    assert compile_into(tmp_path / "other", 90, [OTHER]) == KEPT
    (misplaced,) = (path.read_bytes() for path in tmp_path.glob("other/vsum/kernels/*"))
    whole = file.read_bytes()
    flipped = whole[:1000] + bytes([whole[1000] ^ 1]) + whole[1001:]
    for damaged in b"", whole[:-1], whole + b"\0", flipped, bytes(len(whole)), misplaced:
        file.write_bytes(damaged)
        assert compile_into(tmp_path, 90, [QUICK]) == KEPT
        mended = file.read_bytes()  # NVRTC's bytes differ from one process to the next
        assert mended.startswith(QUICK.encode())
        assert mended[-33:-1].decode() == digest_of(mended[:-33])
    before = file.stat().st_mtime_ns
    assert compile_into(tmp_path, 90, [QUICK]) == KEPT
    assert file.stat().st_mtime_ns == before


def test_a_disk_that_fills(tmp_path):
    def leave_little_room():  # Python ignores the signal, so a write past this fails
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    full = compile_into(tmp_path, 90, [QUICK], preexec_fn=leave_little_room)
    assert full == ["success, not kept"]
    assert [path.stat().st_size for path in tmp_path.glob("vsum/kernels/*")] == [1000]
    assert compile_into(tmp_path, 90, [QUICK]) == KEPT
    assert [entry.code[:4] for entry in entries_in(tmp_path)] == [b"\x7fELF"]


def digest_of_the_sources():
    folders = "include/*.h", "core/*.h", "cuda/params/*.h", "cuda/kernels/*.cuh", "cuda/kernels/*/*"
    paths = [path for each in folders for path in sorted(CSRC.glob(each), key=str)]
    names = (str(path.relative_to(CSRC)).removeprefix("include/").encode() for path in paths)
    files = zip(names, map(Path.read_bytes, paths), strict=True)
    return digest_of(b"".join(b"%s\0%s\0" % file for file in files))


def test_the_key_covers_the_kernel_the_card_the_source_the_compiler_and_its_options(tmp_path):
    for capability, kernel in (90, QUICK), (90, OTHER), (80, QUICK):
        assert compile_into(tmp_path, capability, [kernel]) == KEPT
    emulator = emulated().make("emulated") / "libnvrtc.so.13"
    assert compile_into(tmp_path, 90, [QUICK], emulator, cwd=ROOT) == KEPT
    entries, source = entries_in(tmp_path), digest_of_the_sources()
    assert len({entry.recipe for entry in entries}) == 4
    for entry in entries:
        assert re.search(
            rf"source {source}, NVRTC 1\d\.\d+ of [1-9].*\n.*-fmad=false", entry.recipe
        )


def test_a_card_that_nvrtc_does_not_know_gets_ptx_unless_it_is_too_old(tmp_path):
    assert compile_into(tmp_path, 999, [QUICK]) == KEPT
    assert [b".entry" in entry.code for entry in entries_in(tmp_path)] == [True]
    assert compile_into(tmp_path, 70, [QUICK])[0].startswith("vsum: this GPU is too old")


def test_the_names_of_cards():
    names = {
        75: ["T4", "Tesla T4", "sm_75", "GeForce RTX 2080 Ti"],
        80: ["a100", "NVIDIA A100-SXM4-80GB"],
        86: ["A10G", "NVIDIA RTX A6000", "RTX3090"],
        89: ["L4", "NVIDIA GeForce RTX 4090", "NVIDIA RTX 6000 Ada Generation"],
        90: ["H100", "NVIDIA H100 80GB HBM3", "H200", "9.0", "90"],
        100: ["B200", "10.0", "sm_100"],
        120: ["RTX 5090", "NVIDIA RTX PRO 6000 Blackwell"],
    }
    for capability, cards in names.items():
        assert {capability_of(card) for card in cards} == {capability}
    refused = python("-m", "vsum", "compile", "V100", check=False)
    assert refused.returncode == 1
    assert refused.stderr.startswith("vsum: no card is known as 'V100'; give its compute")


@pytest.mark.parametrize("capability", [75, 90])
def test_the_common_kernels_are_of_every_family(capability):
    sources = "".join(path.read_text() for path in (CSRC / "cuda/kernels").rglob("*.cuh"))
    defined = set(re.findall(r"__global__[^{;]*?(\w+_kernel)\(", sources))
    assert {re.search(r"\w+_kernel", kernel)[0] for kernel in common_kernels(capability)} == defined


@pytest.mark.gpu
def test_first_calls_in_a_capture_in_a_backward_pass_and_from_many_threads(tmp_path):
    program = """
import torch, vsum
from concurrent.futures import ThreadPoolExecutor
x = torch.tensor([[2.0**60, 7, -2.0**60]] * 4, device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    captured = vsum.sum(x), vsum.sum(x, 1)
graph.replay()
print(captured[0].item(), captured[1].tolist())

class Summing(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, gradient: vsum.sum(x.bfloat16()).float())
leaf = torch.zeros((), device="cuda", requires_grad=True)
Summing.apply(leaf).backward()
print(leaf.grad.item())

doubles = x.double().repeat(1000, 1)
with ThreadPoolExecutor(8) as pool:
    print({each.item() for each in pool.map(vsum.sum, [doubles] * 8)})
"""
    env = {"TORCH_EXTENSIONS_DIR": str(tmp_path)}
    first, later = (python("-c", program, env=env) for _ in range(2))
    assert first.stdout == later.stdout == "28.0 [7.0, 7.0, 7.0, 7.0]\n28.0\n{28000.0}\n"
    assert [done.stderr.count(COMPILING) for done in (first, later)] == [1, 0]
