"""Keeps Dynamo's precompiled code from running under the switch if it was made without.

Such code may come from a file at any time, and its saved guards cannot name the setting. So this
waits for Dynamo's import, and from then on follows the setting.
"""

import contextlib
import functools
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

_DYNAMO = "torch._dynamo"
# One of these ends the name of the back end, which is saved with a function.
_MARK, _LAYERS_MARK = "+vsum", "+layers+vsum"

Setting = Callable[[], tuple[bool, bool]]  # gives the mode, and the layers


class _AfterImport:
    """A finder that calls `then` once Dynamo has been imported."""

    def __init__(self, then: Callable[[], None]) -> None:
        self._then, self._searching = then, False

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != _DYNAMO or self._searching:
            return None
        self._searching = True  # imports take turns at finders
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._searching = False
        run = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            run(module)
            self._then()

        spec.loader.exec_module = exec_module
        found: ModuleSpec = spec
        return found


def _watch_functions(setting: Setting) -> None:
    compiled: Any = importlib.import_module(f"{_DYNAMO}.aot_compile").AOTCompiledFunction
    start, call = compiled.__post_init__, compiled.__call__

    def marking(self: Any) -> None:
        enabled, layers = setting()
        if enabled and self._artifacts.guard_manager is not None:  # a loaded one has none yet
            self._artifacts.backend_name += _LAYERS_MARK if layers else _MARK
        start(self)

    def checking(self: Any, *arguments: Any, **options: Any) -> Any:
        enabled, layers = setting()
        if enabled and not self._artifacts.backend_name.endswith(_MARK):
            raise RuntimeError(
                "vsum: aot_compile made this function with the switch off, so it has torch's "
                "rounding; make it again under vsum.use_exact_reductions(), or call it under "
                "vsum.use_exact_reductions(False)"
            )
        if layers and not self._artifacts.backend_name.endswith(_LAYERS_MARK):
            raise RuntimeError(
                "vsum: aot_compile made this function without layers, so they have torch's "
                "rounding; make it again under vsum.use_exact_reductions(layers=True)"
            )
        return call(self, *arguments, **options)

    compiled.__post_init__, compiled.__call__ = marking, checking


def _bypass_packages(setting: Setting) -> None:
    """Under the switch, `caching_precompile` reads as false. The other caches still serve."""
    config: Any = importlib.import_module(f"{_DYNAMO}.config")
    read = functools.partial(config.__getattr__, "caching_precompile")
    read()  # raises if this torch has none
    type(config).caching_precompile = property(lambda _: read() and not setting()[0])


@functools.cache
def watch(setting: Setting, loudly: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
    """With the switch off, what this puts in place changes nothing."""

    def start() -> None:
        with loudly():
            _watch_functions(setting)
            _bypass_packages(setting)

    if _DYNAMO in sys.modules:
        start()
    else:
        sys.meta_path.insert(0, _AfterImport(start))
