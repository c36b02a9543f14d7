"""The generated file, against each of the service's rules."""

import ast
import json
import re
import shutil
from fractions import Fraction

import pytest
import torch

from tests.support.commands import ROOT, need, python, run
from tests.support.tensors import hidden_under_giants, noise
from vsum._oracle import expected
from vsum._paths import CSRC
from vsum.submission._generate import GPUS, RuleError, generate


def cuda_source():
    tree = ast.parse(generate("H100"))
    (text,) = (n.value.value for n in tree.body if ast.unparse(n).startswith("CUDA_SOURCE"))
    return text


def command(*arguments, **options):
    return python("-m", "vsum.submission", *arguments, check=False, **options)


def test_the_root_file_is_current():
    assert (ROOT / "submission.py").read_bytes() == generate("H100"), "run `make submission`"


@pytest.mark.parametrize("gpu", GPUS)
def test_the_rules(gpu):
    raw = generate(gpu)
    text = raw.decode("utf-8")
    assert len(raw) <= 1_000_000
    assert text.startswith(f"#!POPCORN leaderboard vectorsum_v2\n#!POPCORN gpu {gpu}\n\n")
    assert text.count("#!POPCORN") == 2
    assert "stream" not in text.lower()
    assert "><<<blocks, kThreads>>>(source" in text
    statements = [ast.unparse(node).partition("\n")[0] for node in ast.parse(text).body]
    imported = {s.split()[1].split(".")[0] for s in statements if s.startswith(("import", "from"))}
    assert imported == {"collections", "ctypes", "fractions", "torch"}
    assert any(s.startswith("def custom_kernel(data") for s in statements)

    verdict = json.loads(run(need("kernelguard"), "--api-mode", input=text).stdout)
    assert (verdict["should_filter"], verdict["matched_patterns"]) == (False, [])


def test_the_device_code_is_the_librarys_own_and_only_for_fp32():
    source = cuda_source()
    for name in (
        "cuda/kernels/whole/sum.cuh",
        "cuda/kernels/sums/bins.cuh",
        "core/fixed.h",
        "core/round.h",
    ):
        assert (CSRC / name).read_text().rpartition('"\n')[2].strip() in source
    assert not [word for word in ("BF16", "vsum_merge", '#include "') if word in source]
    assert re.findall(r"\b(\w+_kernel)\(", source) == ["sum_kernel", "fill_kernel"]
    inlined = re.findall(r"// ==== csrc/(\S+) ====", source)
    assert "cuda/kernels/whole/sum.cuh" in inlined
    others = r"cpu/|.*(groups|scatter|bounds|bounded|directed|core/finish|window|cells)"
    assert not [name for name in inlined if re.match(others, name)]


@pytest.mark.packaging
@pytest.mark.parametrize("arch", ["sm_100", "sm_90", "sm_80", "sm_89"])
def test_it_compiles_for_each_ranked_card(tmp_path, arch):
    (tmp_path / "kernel.cu").write_text(cuda_source())
    flags = ["-std=c++17", f"-arch={arch}", "-Werror=all-warnings", "-Xptxas=-v"]
    log = run(need("nvcc"), *flags, "-c", "kernel.cu", cwd=tmp_path).stderr
    frames = re.findall(r"sum_kernel\w*\s+(\d+) bytes stack frame, (\d+) bytes spill", log)
    assert frames == [("0", "0")] * 5  # short batches; long ones and long inputs at both fp64 rates


def test_the_forbidden_word_is_reported_with_its_line(tmp_path):
    csrc = shutil.copytree(CSRC, tmp_path / "csrc")
    header = csrc / "cuda/kernels/join/queue.cuh"
    header.write_text("\n\n// DownStreams\n" + header.read_text())
    with pytest.raises(RuleError, match=r"cuda/kernels/join/queue\.cuh:3: .*DownStreams"):
        generate("H100", csrc)


@pytest.mark.packaging
def test_the_command(tmp_path):
    assert command("--gpu", "L4", cwd=tmp_path).returncode == 0
    assert (tmp_path / "submission.py").read_bytes() == generate("L4")
    assert command("--gpu", "L4", "--check", "-o", tmp_path / "submission.py").returncode == 0
    stale = command("--check", cwd=tmp_path)
    assert (stale.returncode, "stale" in stale.stderr) == (1, True)
    assert (tmp_path / "submission.py").read_bytes() == generate("L4")
    assert "vsum: cannot use" in command("-o", tmp_path / "no/such.py").stderr


def test_without_a_gpu_it_imports_and_has_no_fallback():
    program = """
import pytest, runpy, torch, submission
with pytest.raises(ValueError, match="vsum: x must be .* on a CUDA device"):
    submission.custom_kernel((torch.ones(3), torch.empty(1)))
runpy.run_module("submission", run_name="__main__")
"""
    assert "there is no GPU" in python("-c", program, env={"CUDA_VISIBLE_DEVICES": ""}).stdout


def test_its_own_check_rounds_the_true_sum_once():
    tree = ast.parse(generate("H100"))
    (check,) = (each for each in tree.body if getattr(each, "name", "") == "_true_sum")
    names = {"torch": torch, "Fraction": Fraction}
    exec(ast.unparse(check), names)
    ties = [[1, 2**-24], [1, 2**-24, 2**-60], [-1, -(2**-23), -(2**-24)], [3e38, 2**-149, -3e38]]
    for x in *map(torch.tensor, ties), hidden_under_giants(noise(1000)):
        assert names["_true_sum"](x) == expected("sum", x).item()


@pytest.mark.packaging
@pytest.mark.skipif(not torch.version.cuda, reason="this torch has no CUDA")
def test_it_builds_keeps_the_tables_shape_and_reports_a_failed_launch(tmp_path):
    """torch is told that there is an H100, and CUDA is shown no card."""
    need("nvcc")
    program = """
import torch
torch.cuda.is_available = lambda: True
torch.cuda.get_device_capability = lambda *_: (9, 0)
import submission
assert submission._SHAPE is None
print(submission.exact_sum(0, None, 0, None).decode())
"""
    env = {"TORCH_EXTENSIONS_DIR": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}
    assert "CUDA" in python("-c", program, env=env).stdout.splitlines()[-1]


@pytest.mark.gpu
def test_alone_in_an_empty_folder_then_beside_vsum(tmp_path):
    for file in ("submission.py", "python/vsum/_oracle.py"):
        shutil.copy(ROOT / file, tmp_path)
    program = """
import sys, time, pytest, torch, _oracle as oracle
began = time.perf_counter()
from submission import custom_kernel
print(f"imported in {time.perf_counter() - began:.1f} s")
for size in [0, 1, 1023, 1024, 1025, 2048, 4096, 100_003, *(1_638_400 << k for k in range(9))]:
    for binades in (1, 100):
        x = torch.randn(size + 1, device="cuda")[1:]
        x *= 2.0 ** torch.randint_like(x, -binades, binades)
        out = torch.empty(1, device="cuda")
        result = custom_kernel((x, out))
        assert result.shape == () and oracle.bits(out) == oracle.expected_bits(x)
for bad in [(x.cpu(), out), (x.half(), out), (x[::2], out), (x, out.double()), (x, x)]:
    with pytest.raises(ValueError, match="vsum: (x|out) must"):
        custom_kernel(bad)
assert "vsum" not in sys.modules
"""
    cache = {"TORCH_EXTENSIONS_DIR": str(tmp_path / "cache")}
    print(python("-c", program, cwd=tmp_path, env=cache | {"PYTHONPATH": ""}).stdout)
    checked, timed = python("submission.py", cwd=tmp_path, env=cache).stdout.splitlines()[-2:]
    assert "each sum was the true one" in checked
    assert re.fullmatch(r"vsum: 52,428,800 values take [\d.]+ .* takes [\d.]+", timed)
    beside = """
import torch, vsum, submission
x = torch.randn(10**7, device="cuda")
print(bool(submission.custom_kernel((x, torch.empty(1, device="cuda"))) == vsum.sum(x)))
"""
    assert python("-c", beside, cwd=tmp_path, env=cache).stdout.split()[-1] == "True"


@pytest.mark.gpu
def test_the_shape_chosen_at_import_is_one_of_the_candidates(tmp_path):
    lister = ROOT / "tests/programs/candidates.cu"
    run(need("nvcc"), "-std=c++17", "-arch=native", f"-I{CSRC}", lister, "-o", tmp_path / "list")
    candidates = run(tmp_path / "list").stdout.splitlines()
    assert len(set(candidates)) == len(candidates)
    program = "import submission; print(submission._SHAPE)"
    done = python("-c", program, env={"TORCH_EXTENSIONS_DIR": str(tmp_path)})
    assert done.stdout.splitlines()[-1] in candidates
