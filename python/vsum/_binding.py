"""Names and builds the C++ libraries for the torch at hand: the binding, the switch and the layers.

The switch leans on much more of torch. It is built apart, so that a torch that breaks it leaves the
functions working. The layers are built only when they are first asked for.

As a script, `python _binding.py CSRC LIBRARY FOLDER` builds the first two into FOLDER. It imports
nothing of vsum, so that the install can run it.
"""

import functools
import hashlib
import os
import platform
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

# Each library's folder in csrc.
PARTS = {"binding": "torch", "switch": "torch/switch", "layers": "torch/layers"}
# Most of a unit's time goes to torch's headers, so more units would save little.
_MOST_UNITS = 4


@functools.cache
def file_name(csrc: Path, part: str) -> str:
    """A name that changes with the torch build and with any source of that library."""
    build = (torch.version.git_version, torch.version.cuda, torch.compiled_with_cxx11_abi())
    digest = hashlib.sha256(repr((*build, platform.machine())).encode())
    tables = [csrc / f"core/{name}.h" for name in ("functions", "formats", "total")]
    own = {*csrc.glob("torch/*.*"), *csrc.glob(f"{PARTS[part]}/*.*"), *csrc.glob("include/*.h")}
    if part == "layers":  # they call the switch, by a name that changes with it
        digest.update(file_name(csrc, "switch").encode())
    for source in sorted([*own, *tables]):
        digest.update(source.read_bytes())
    return f"{part}-torch{torch.__version__}-{digest.hexdigest()[:16]}.so"


def is_whole(library: Path) -> bool:
    """Whether it exists and ends in its own digest. Loading a truncated one kills the process."""
    content = library.read_bytes() if library.is_file() else b""
    return content == _sealed(content[: -hashlib.sha256().digest_size])


def _sealed(content: bytes) -> bytes:
    return content + hashlib.sha256(content).digest()


def _run_compiler(*arguments: str | Path) -> None:
    command = [*shlex.split(os.environ.get("CXX") or "c++"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ChildProcessError(f"{shlex.join(command)}\n{done.stdout}{done.stderr}")


def build(csrc: Path, part: str, beneath: list[Path], folder: Path) -> None:
    """`beneath` are the libraries of vsum that this one calls, which must be loaded before it.

    No other Python is started, since that would run the `sitecustomize` that may be importing vsum.
    """
    home, cuda = Path(torch.__file__).parent, torch.version.cuda is not None
    flags = [
        "-std=c++17" if torch.__version__ < "2.12.0.dev0" else "-std=c++20",
        *("-O2", "-fPIC", "-fvisibility=hidden", f"-I{csrc}", f"-I{csrc}/include"),
        *(f"-isystem{home}/{each}" for each in ("include", "include/torch/csrc/api/include")),
        f"-D_GLIBCXX_USE_CXX11_ABI={torch.compiled_with_cxx11_abi():d}",
        *["-DUSE_CUDA"] * cuda,
    ]
    torchs = [f"-L{home}/lib", "-lc10", "-ltorch_cpu", *["-ltorch_cuda"] * cuda]
    sources = sorted(csrc.glob(f"{PARTS[part]}/*.cpp"), key=lambda each: each.stat().st_size)
    count = min(len(os.sched_getaffinity(0)), _MOST_UNITS)
    # A killed build leaves nothing under the final name.
    with tempfile.TemporaryDirectory(prefix="vsum-") as scratch:

        def compile_unit(i: int) -> Path:
            unit = Path(scratch, f"{i}.cpp")
            names = (each.relative_to(csrc) for each in sources[i::count])
            unit.write_text("".join(f'#include "{name}"\n' for name in names))
            _run_compiler(*flags, "-c", unit, "-o", unit.with_suffix(".o"))
            return unit.with_suffix(".o")

        with ThreadPoolExecutor(count) as pool:
            objects = list(pool.map(compile_unit, range(count)))
        name = file_name(csrc, part)
        linked = Path(scratch, name)
        _run_compiler(
            "-shared", "-s", f"-Wl,-soname,{name}", *objects, *beneath, *torchs, "-o", linked
        )
        partial = folder / f"partial-{linked.parent.name}"
        partial.write_bytes(_sealed(linked.read_bytes()))
        partial.replace(folder / name)


def _build_all(csrc: Path, library: Path, folder: Path) -> None:
    beneath = [library]
    for part in "binding", "switch":
        if not is_whole(folder / file_name(csrc, part)):
            build(csrc, part, beneath, folder)
        beneath.append(folder / file_name(csrc, part))


if __name__ == "__main__":
    _build_all(*(Path(argument).resolve() for argument in sys.argv[1:]))
