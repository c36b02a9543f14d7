"""Under `vsum run`, imports vsum as soon as torch has been imported, and does nothing till then.

Any Python may load this, even an old one that has neither, so it imports only what is loaded.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _import_vsum() -> None:
    """The end of that import turns the switch on."""
    if "vsum" in sys.modules:  # it is vsum that is importing torch
        return
    try:
        __import__("vsum._launch")
    except ImportError as error:
        if error.name not in ("vsum", "vsum._launch"):
            # A program may take an ImportError to mean that there is no torch, and go on.
            raise RuntimeError(error) from error
        if os.environ.get("VSUM_MISSING_FROM") != sys.prefix:
            os.environ["VSUM_MISSING_FROM"] = sys.prefix  # so that its workers say nothing
            print(
                "vsum: the switch is off in",
                sys.executable + ", which has torch but not this vsum; install it there too",
                file=sys.stderr,
            )


class _AfterTorch:
    """A finder that adds a step to torch's loader. Libraries also find torch without loading it."""

    searching = False

    def find_spec(self, name: str, path: object, target: object = None) -> "Any":
        if name != "torch" or self.searching:
            return None
        from importlib.util import find_spec

        self.searching = True  # imports take turns at finders
        try:
            spec: Any = find_spec(name)
        finally:
            self.searching = False
        if spec and spec.origin:  # and not just a folder of that name
            run = spec.loader.exec_module

            def exec_module(module: object) -> None:
                run(module)
                _import_vsum()

            spec.loader.exec_module = exec_module
        return spec


if "torch" in sys.modules:
    _import_vsum()
else:
    sys.meta_path.insert(0, _AfterTorch())
