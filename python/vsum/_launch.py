"""Runs a command under the switch. Its options reach each process in VSUM_RUN.

There, _startup has torch's import followed by vsum's, which ends in `follow_environment`.
"""

import dataclasses
import json
import os
import signal
import sys
import warnings
from typing import NoReturn

import torch

from ._paths import PACKAGE
from ._switch import use_exact_reductions

_VARIABLE = "VSUM_RUN"


@dataclasses.dataclass
class Options:
    layers: bool = False
    deterministic: bool = False
    audit: bool = False
    steps: int | None = None
    json: str | None = None


def become(command: list[str], options: Options) -> NoReturn:
    """The command replaces this process, and so has its input, signals and exit status."""
    paths = [str(PACKAGE / "_startup"), os.environ.get("PYTHONPATH")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        _VARIABLE: json.dumps(dataclasses.asdict(options)),
    }
    if options.deterministic:
        environment.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        print(
            f"vsum: cannot run {command[0]!r} ({error.strerror}); name a program, as in "
            "`python train.py`",
            file=sys.stderr,
        )
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)  # as shells do


def _keep_benchmark_off(_: object, wanted: bool) -> None:
    if wanted:
        warnings.warn(
            "vsum: cudnn.benchmark stays off under --deterministic, because it chooses algorithms "
            "by timing them",
            stacklevel=2,
        )


def _be_deterministic() -> None:
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.backends.cudnn.deterministic = True
    # Many scripts turn this on themselves, and the point of the command is not to edit them.
    benchmark = property(lambda _: torch._C._get_cudnn_benchmark(), _keep_benchmark_off)
    type(torch.backends.cudnn).benchmark = benchmark  # type: ignore[attr-defined]


def follow_environment() -> None:
    if _VARIABLE not in os.environ:
        return
    try:
        options = Options(**json.loads(os.environ[_VARIABLE]))
    except (TypeError, ValueError):
        raise RuntimeError(
            f"vsum: {_VARIABLE} is {os.environ[_VARIABLE]!r}, which this vsum did not set; unset "
            "it, and start the program with this vsum's `vsum run`"
        ) from None
    use_exact_reductions(layers=options.layers)
    if options.deterministic:
        _be_deterministic()
    if options.audit:
        from ._audit.process import ProcessAudit

        ProcessAudit(options.steps, options.json).start()
