"""Keeps torch.compile's caches from serving code that was compiled under the other setting.

Nothing here imports Dynamo, which takes seconds. CUDA graphs belong to compiled code, and need
nothing of their own.
"""

import contextlib
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch

# From torch 2.11, a guard comes with the user's stack.
_NO_STACK = () if torch.__version__ < "2.11.0.dev0" else (None,)


def _add_guard(manager: Any, enabled: Callable[[], bool]) -> None:
    setting = manager.vsum_setting = enabled()
    manager.root.check({})  # waits for any thread that is reading the list of guards
    reason = f"vsum.are_exact_reductions_enabled() == {setting}"
    manager.root.add_epilogue_lambda_guard(lambda _: enabled() == setting, [reason], *_NO_STACK)


def _watch_backward(function: Any, enabled: Callable[[], bool]) -> None:
    """A backward pass is traced with its forward pass, and no guard can have it traced again."""
    setting = function.vsum_setting = enabled()
    backward = function.backward

    def watched(*arguments: Any) -> Any:
        if enabled() != setting:
            warnings.warn(
                "vsum: this compiled backward pass has torch's rounding, because the switch has "
                "changed since its forward pass; run both under one setting",
                stacklevel=1,  # so that Python shows it once
            )
        return backward(*arguments)

    function.backward = staticmethod(torch.compiler.disable(watched))


@contextlib.contextmanager
def setting_may_change(enabled: Callable[[], bool]) -> Iterator[None]:
    """Ties what Dynamo has compiled to the present setting, and lets no thread compile meanwhile.

    Code that has no such guard yet was compiled since the last change, so under this setting. It
    stays in the cache, and serves again when the setting returns.
    """
    dynamo: Any = sys.modules.get("torch._dynamo.convert_frame")
    if not hasattr(dynamo, "ConvertFrame"):  # not imported, or not far enough to have compiled
        yield
        return
    with dynamo.compile_lock:
        for code in filter(None, [each() for each in dynamo.input_codes.seen]):
            for entry in torch._C._dynamo.eval_frame._debug_get_cache_entry_list(code):
                if entry.code is not None and not hasattr(entry.guard_manager, "vsum_setting"):
                    _add_guard(entry.guard_manager, enabled)
        for function in torch.autograd.Function.__subclasses__():
            is_compiled = function.__name__ == "CompiledFunction" and hasattr(function, "metadata")
            if is_compiled and not hasattr(function, "vsum_setting"):
                _watch_backward(function, enabled)
        yield


def tag_keys(undo: contextlib.ExitStack) -> None:
    """Adds vsum's version to the keys of AOTAutograd's and Inductor's caches on disk.

    An assignment to `cache_key_tag` would be lost at the user's next one, and newer versions of
    torch keep it for one thread. A property adds to the user's tag in every thread.
    """
    from . import __version__

    config: Any = torch.compiler.config
    read = config.__getattr__
    read("cache_key_tag")  # raises if this torch has none
    type(config).cache_key_tag = property(lambda _: f"{read('cache_key_tag')}+vsum-{__version__}")
    undo.callback(delattr, type(config), "cache_key_tag")
