"""Write vsum's single-file submission for GPU MODE's vectorsum_v2 leaderboard."""

import argparse
import sys
from pathlib import Path

from ._generate import GPUS, RuleError, generate


def _main() -> None:
    parser = argparse.ArgumentParser(prog="python -m vsum.submission", description=__doc__)
    parser.add_argument(
        "--gpu", type=str.upper, choices=GPUS, default="H100", help="the card (default: H100)"
    )
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Path,
        default=Path("submission.py"),
        help="where to write, or - for standard output (default: submission.py)",
    )
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and fail if FILE is out of date"
    )
    options = parser.parse_args()
    file: Path = options.output
    try:
        text = generate(options.gpu)
        if options.check:
            if not file.is_file() or file.read_bytes() != text:
                sys.exit(
                    f"vsum: {file} is missing or stale; run "
                    f"python -m vsum.submission --gpu {options.gpu} -o {file}"
                )
            print(f"vsum: {file} is up to date")
        elif str(file) == "-":
            sys.stdout.buffer.write(text)
        else:
            file.write_bytes(text)
            print(f"vsum: wrote {file} for {options.gpu}")
    except RuleError as error:
        sys.exit(f"vsum: {error}")
    except OSError as error:
        sys.exit(f"vsum: cannot use {error.filename} ({error.strerror}); name another with -o")


if __name__ == "__main__":
    _main()
