"""Names and builds the binding for the torch at hand.

As a script, `python _binding.py CSRC LIBRARY FOLDER` builds it into FOLDER. It imports nothing of
vsum, so that the install can run it.
"""

import hashlib
import os
import platform
import sys
import tempfile
from pathlib import Path

import torch


def file_name(csrc: Path) -> str:
    """A name that changes with the torch build and with any source of the binding."""
    build = (torch.version.git_version, torch.version.cuda, torch.compiled_with_cxx11_abi())
    digest = hashlib.sha256(repr((*build, platform.machine())).encode())
    tables = [csrc / f"core/{name}.h" for name in ("functions", "formats", "total")]
    own = [*csrc.glob("torch/**/*.cpp"), *csrc.glob("torch/**/*.h"), *csrc.glob("include/*.h")]
    for source in sorted(own + tables):
        digest.update(source.read_bytes())
    return f"binding-torch{torch.__version__}-{digest.hexdigest()[:16]}.so"


def is_whole(binding: Path) -> bool:
    """Whether it exists and ends in its own digest. Loading a truncated one kills the process."""
    content = binding.read_bytes() if binding.is_file() else b""
    return content == _sealed(content[: -hashlib.sha256().digest_size])


def _sealed(content: bytes) -> bytes:
    return content + hashlib.sha256(content).digest()


def _build(csrc: Path, library: Path, folder: Path) -> None:
    import ctypes
    import shutil

    from torch.utils import cpp_extension

    if not shutil.which("ninja"):  # as in a virtual environment that was not activated
        import ninja

        os.environ["PATH"] = os.pathsep.join([ninja.BIN_DIR, os.environ.get("PATH", os.defpath)])
    ctypes.CDLL(str(library))  # cpp_extension loads what it builds
    cuda = torch.version.cuda is not None
    # A killed build leaves nothing under the final name, and no lock of cpp_extension's.
    with tempfile.TemporaryDirectory(prefix="vsum-") as scratch:
        # Copies and a link, because cpp_extension does not quote paths with spaces.
        work = Path(scratch)
        shutil.copytree(csrc, work / "csrc")
        shutil.copy(library, work / library.name)
        (work / "torch-lib").symlink_to(cpp_extension.TORCH_LIB_PATH)
        cpp_extension.TORCH_LIB_PATH = str(work / "torch-lib")
        # One unit, because nearly all of the time goes to torch's headers.
        sources = sorted(source.relative_to(csrc) for source in csrc.glob("torch/**/*.cpp"))
        unit = work / "binding.cpp"
        unit.write_text("".join(f'#include "csrc/{name}"\n' for name in sources))
        flags = ["-O2", "-fvisibility=hidden", "-Icsrc", "-Icsrc/include"]
        cpp_extension.load(
            name="binding",
            sources=[str(unit)],
            extra_cflags=flags + ["-DUSE_CUDA"] * cuda,
            extra_ldflags=[library.name, "-s"] + ["-ltorch_cuda"] * cuda,
            build_directory=scratch,
            is_python_module=False,
        )
        partial = folder / f"partial-{work.name}"
        partial.write_bytes(_sealed((work / "binding.so").read_bytes()))
        partial.replace(folder / file_name(csrc))


if __name__ == "__main__":
    _csrc, _library, _folder = (Path(argument).resolve() for argument in sys.argv[1:])
    if not is_whole(_folder / file_name(_csrc)):
        _build(_csrc, _library, _folder)
