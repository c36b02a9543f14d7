"""Finds the module, and the line of the user's code, that led to an operator."""

import functools
import os
import sys
import sysconfig
from collections import OrderedDict
from pathlib import Path
from types import FrameType

import torch

from .._paths import PACKAGE

_NOT_THE_USERS = (PACKAGE, Path(sysconfig.get_path("stdlib")))
_MODULES_CALL = torch.nn.Module._call_impl.__code__
_MOST_NODES = 1 << 18  # of the latest autograd nodes, whose places are kept


@functools.cache
def _users_name_for(file: str) -> str | None:
    path = Path(file)
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    is_generated = file.startswith(("<frozen", "<eval_with_key"))
    if is_installed or is_generated or any(map(path.is_relative_to, _NOT_THE_USERS)):
        return None
    return file.removeprefix(os.path.join(Path.cwd(), ""))  # noqa: PTH118 (for the last slash)


def _on_the_stack() -> str:
    module = line = None
    frame: FrameType | None = sys._getframe()
    while frame and not (module and line):
        if frame.f_code is _MODULES_CALL:
            module = module or type(frame.f_locals["self"]).__name__
        elif str(frame.f_globals.get("__name__")).partition(".")[0] == "torch":
            pass  # by name, since the files that Inductor writes lie elsewhere
        elif not line and (file := _users_name_for(frame.f_code.co_filename)):
            line = f"{file}:{frame.f_lineno}"
        frame = frame.f_back
    return " in ".join(filter(None, [line, module]))


class Places:
    """A backward pass has no Python stack, so its operators take their forward pass's place."""

    def __init__(self) -> None:
        self._by_node: OrderedDict[int, str] = OrderedDict()

    def here(self) -> str:
        """Must be called for every operator, just after autograd has made its node."""
        node = torch._C._current_autograd_node()
        if node is None:
            place = _on_the_stack()
            self._by_node.setdefault(torch.autograd._get_sequence_nr() - 1, place)
            if len(self._by_node) > _MOST_NODES:
                self._by_node.popitem(last=False)
            return place
        return f"backward of {self._by_node.get(node._sequence_nr()) or node.name()}"
