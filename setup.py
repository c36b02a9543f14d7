"""Builds the native parts: always the C library, and the binding too if torch is importable."""

import ctypes
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
CSRC = ROOT / "csrc"


def tell(message: str) -> None:
    """pip hides a build's output, so the message goes to the terminal too, if there is one."""
    print(message, file=sys.stderr)
    if not sys.stderr.isatty():
        try:
            Path("/dev/tty").write_text(f"\n{message}\n")
        except OSError:
            return


def build_native(folder: Path) -> None:
    if not shutil.which("make"):
        raise SystemExit("vsum: the build needs make and a C compiler; install them and try again")
    out = "../build/install"
    jobs = f"-j{os.cpu_count() or 1}"
    subprocess.run(["make", jobs, f"OUT={out}", "WERROR="], cwd=CSRC, check=True)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    library = str(shutil.copy(CSRC / out / "libvsum.so.1", folder))
    if not ctypes.CDLL(library).vsum_cuda_workspace_size():
        tell("vsum: no nvcc on PATH or under CUDA_HOME, so this install is CPU-only")
    if importlib.util.find_spec("torch"):
        script = str(ROOT / "python/vsum/_binding.py")
        command = [sys.executable, script, str(CSRC), library, str(folder)]
        if subprocess.run(command, check=False).returncode:
            tell("vsum: the binding did not compile; the first import will try again")


class BuildPy(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            build_native(ROOT / "python/vsum/_lib")
            return
        package = Path(self.build_lib).resolve() / "vsum"
        build_native(package / "_lib")
        # The sources travel too: the binding is rebuilt from them, and the submission made of them.
        shutil.rmtree(package / "_csrc", ignore_errors=True)
        shutil.copytree(CSRC, package / "_csrc")


class NativeDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class Wheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]  # nothing native calls into Python


setup(distclass=NativeDistribution, cmdclass={"build_py": BuildPy, "bdist_wheel": Wheel})
