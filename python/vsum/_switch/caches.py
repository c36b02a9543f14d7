"""Keeps torch.compile's caches from serving code that was compiled under the other setting.

Nothing here imports Dynamo, which takes seconds. CUDA graphs belong to compiled code, and need
nothing of their own.
"""

import contextlib
import functools
import hashlib
import importlib
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

_FRAMES = "torch._dynamo.convert_frame"

# From torch 2.11, a guard comes with the user's stack.
_NO_STACK = () if torch.__version__ < "2.11.0.dev0" else (None,)


def _add_guard(manager: Any, current: Callable[[], object]) -> None:
    setting = manager.vsum_setting = current()
    reason = f"vsum.use_exact_reductions has (mode, layers) == {setting}"
    # The second has the few guards that `skip_guard_eval_unsafe` checks.
    for root in filter(None, (manager.root, manager.diff_guard_root)):
        root.check({})  # waits for any thread that is reading the list of guards
        root.add_epilogue_lambda_guard(lambda _: current() == setting, [reason], *_NO_STACK)


def _watch_backward(function: Any, current: Callable[[], object]) -> None:
    """A backward pass is traced with its forward pass, and no guard can have it traced again."""
    setting = function.vsum_setting = current()
    backward = function.backward

    def watched(*arguments: Any) -> Any:
        if current() != setting:
            warnings.warn(
                "vsum: this compiled backward pass has torch's rounding, because the switch has "
                "changed since its forward pass; run both under one setting",
                stacklevel=1,  # so that Python shows it once
            )
        return backward(*arguments)

    function.backward = staticmethod(torch.compiler.disable(watched))


@contextlib.contextmanager
def no_compilation() -> Iterator[Any]:
    """Lets no thread compile. Yields Dynamo's module of frames, or None if Dynamo is not in use."""
    if "torch._dynamo" not in sys.modules:
        yield None
        return
    importlib.import_module("torch._dynamo")  # waits for another thread's import
    dynamo = importlib.import_module(_FRAMES)
    with dynamo.compile_lock:
        yield dynamo


def _free_compile_lock() -> None:
    """In a forked child, the thread that held Dynamo's lock is gone."""
    lock = getattr(sys.modules.get(_FRAMES), "compile_lock", None)
    if lock and lock.acquire(blocking=False):
        lock.release()
    elif lock:
        lock._at_fork_reinit()


os.register_at_fork(after_in_child=_free_compile_lock)


def tie_to_setting(dynamo: Any, current: Callable[[], object]) -> None:
    """Ties what Dynamo has compiled to the present setting, which is about to change.

    Code that has no such guard yet was compiled since the last change, so under this setting. It
    stays in the cache, and serves again when the setting returns.
    """
    frames: Any = torch._C._dynamo.eval_frame
    for code in filter(None, [each() for each in dynamo.input_codes.seen]):
        entries = [each for each in frames._debug_get_cache_entry_list(code) if each.code]
        for entry in *entries, *frames._debug_get_precompile_entries(code):
            if not hasattr(entry.guard_manager, "vsum_setting"):
                _add_guard(entry.guard_manager, current)
    wrappers = importlib.import_module("torch._functorch._aot_autograd.runtime_wrappers")
    home = wrappers.AOTDispatchAutograd.__module__  # of the functions that run compiled graphs
    for function in torch.autograd.Function.__subclasses__():
        if function.__module__ == home and not hasattr(function, "vsum_setting"):
            _watch_backward(function, current)


@functools.cache
def _digest() -> str:
    """Of the code that decides what a compiled graph holds."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(each.read_bytes() for each in sources)).hexdigest()[:16]


def tag_keys(has_layers: Callable[[], bool], undo: contextlib.ExitStack) -> None:
    """Adds vsum's version to the keys of AOTAutograd's and Inductor's caches on disk.

    An assignment to `cache_key_tag` would be lost at the user's next one, and newer versions of
    torch keep it for one thread. A property adds to the user's tag in every thread.
    """
    from .. import __version__

    config: Any = torch.compiler.config
    read = config.__getattr__
    read("cache_key_tag")  # raises if this torch has none
    tag = f"+vsum-{__version__}-{_digest()}"
    type(config).cache_key_tag = property(
        lambda _: read("cache_key_tag") + tag + "-layers" * has_layers()
    )
    undo.callback(delattr, type(config), "cache_key_tag")
