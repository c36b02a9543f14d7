"""Exactly rounded reductions for PyTorch. Without a command, this shows vsum beside torch."""

import argparse
import sys
from pathlib import Path

from . import _demo, _launch
from ._kernel_cache import capability_of, common_kernels, compile_kernels


def _compile_for(card: str) -> None:
    try:
        capability = capability_of(card)
        kernels = common_kernels(capability)
        print(f"vsum: compiling {len(kernels)} kernels for sm_{capability}", flush=True)
        compile_kernels(capability, kernels)
    except (ValueError, RuntimeError) as error:
        sys.exit(str(error))


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a count; use 1 or more")
    return int(text)


def _add_launch_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--layers",
        action="store_true",
        help="also make products, convolutions, attention, softmax and norm layers exact",
    )
    add(
        "--deterministic",
        action="store_true",
        help="also set torch's deterministic mode, cuBLAS's workspace and cuDNN's algorithms",
    )
    add("program", nargs=argparse.REMAINDER, metavar="COMMAND...", help="as in: python train.py")


def _launch_program(parser: argparse.ArgumentParser, given: argparse.Namespace) -> None:
    program = given.program[1:] if given.program[:1] == ["--"] else given.program
    if not (program and program[0]):
        parser.error(f"name the command, as in `{parser.prog} python train.py`")
    options = _launch.Options(given.layers, given.deterministic)
    if given.command == "audit":
        options.audit, options.steps = True, given.steps
        if given.json:
            options.json = str(given.json.absolute())
            try:
                given.json.write_text("")
            except OSError as error:
                parser.error(f"cannot write {given.json} ({error.strerror}); give --json another")
    _launch.become(program, options)


def main() -> None:
    parser = argparse.ArgumentParser(prog="vsum", description=__doc__)
    commands = parser.add_subparsers(dest="command")

    def command(name: str, about: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=about, description=about)

    _add_launch_options(command("run", "run a command with the switch on in every Python under it"))
    auditing = command("audit", "the same, and report what varies and what is still inexact")
    _add_launch_options(auditing)
    add = auditing.add_argument
    add("--steps", type=_count, metavar="N", help="report after N optimizer steps, and then run on")
    add("--json", type=Path, metavar="FILE", help="also write each report there, as a line of JSON")
    compiling = command("compile", "compile the common GPU kernels now; it needs no GPU")
    compiling.add_argument("card", help="a name such as H100, or a compute capability such as 9.0")

    given = parser.parse_args()
    if given.command is None:
        _demo.show()
    elif given.command == "compile":
        _compile_for(given.card)
    else:
        _launch_program(commands.choices[given.command], given)


if __name__ == "__main__":
    main()
