"""The switch that brings torch's own reductions to vsum. Its kernels are in csrc/torch/switch."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

import torch

from .. import _loader
from . import caches

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_Setting = tuple[bool, bool]  # the mode, and the layers

_lock = threading.RLock()  # taken after Dynamo's lock, never before
_enabled = False
_layers = False  # only while it is enabled
_installed = contextlib.ExitStack()  # closing it undoes all that the switch has done
_installed_layers = contextlib.ExitStack()
_requests: list["_Request"] = []  # those in force, oldest first; the last is the setting

os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


class _Request:
    """One call of `use_exact_reductions`, which the end of a `with` withdraws."""

    def __init__(self, setting: _Setting) -> None:
        self.setting, self.thread, self.in_with = setting, threading.get_ident(), False

    def __enter__(self) -> None:
        self.in_with = True

    def __exit__(self, *exception: object) -> None:
        _outside_graphs(_withdraw, self)


def use_exact_reductions(mode: bool = True, *, layers: bool = False) -> _Request:
    """Makes torch's own sums, means, variances, norms, dots and scatter sums exactly rounded.

    The setting is for the whole process, and takes effect at once. In a `with`, it ends with the
    block, and the latest call still in force, from any thread, decides again. Only the rounding
    changes; docs/switch.md lists the operators.

    `layers` adds matrix products, convolutions, attention, softmax and the norm layers, so that a
    sample's result does not depend on its batch. docs/layers.md says what that costs.
    """
    for name, value in ("mode", mode), ("layers", layers):
        if not isinstance(value, bool):
            raise TypeError(f"vsum: {name} is a {type(value).__name__}; use True or False")
    return _outside_graphs(_make, (mode, mode and layers))


def are_exact_reductions_enabled() -> bool:
    """Whether `use_exact_reductions` is on."""
    return _enabled


def are_layers_exact() -> bool:
    """Whether it is on with `layers`."""
    return _layers


def _setting() -> _Setting:
    return _enabled, _layers


def _outside_graphs(change: Callable[[_In], _Out], argument: _In) -> _Out:
    """A compiled graph must end where its setting does."""
    if torch.compiler.is_dynamo_compiling():
        change = torch.compiler.disable(change, reason="vsum's switch is being set")
    return change(argument)


def _make(setting: _Setting) -> _Request:
    request = _Request(setting)
    with _lock:
        # No `with` can come back to a request that its thread has replaced twice without one.
        last_two = [each for each in _requests if each.thread == request.thread][-2:]
        if len(last_two) == 2 and not any(each.in_with for each in last_two):
            _requests.remove(last_two[0])
        _requests.append(request)
    try:
        _follow_requests()
    except BaseException:
        with _lock:
            _requests.remove(request)
        raise
    return request


def _withdraw(request: _Request) -> None:
    """With it go its thread's later requests, but for those of blocks that are still open."""
    with _lock:
        at = _requests.index(request) if request in _requests else len(_requests)
        later = _requests[at + 1 :]
        _requests[at:] = [each for each in later if each.in_with or each.thread != request.thread]
    _follow_requests()


def _requested() -> _Setting:
    return _requests[-1].setting if _requests else (False, False)


def _follow_requests() -> None:
    with _lock:
        mode, layers = _requested()
        if (mode, layers) == _setting():
            return
    _loader.load_layers() if layers else _loader.load_switch()
    with _needing_torchs_names(), caches.no_compilation() as dynamo, _lock:
        before = _setting()
        if _requested() == before:
            return
        if dynamo:
            caches.tie_to_setting(dynamo, _setting)
        try:
            _change_to(*_requested())
        except BaseException:
            _change_to(*before)
            raise


def _change_to(mode: bool, layers: bool) -> None:
    global _enabled, _layers
    if _layers and not layers:
        _installed_layers.close()
        _layers = False
    if mode != _enabled:
        _install() if mode else _installed.close()
        _enabled = mode
    if layers and not _layers:
        _install_layers()
        _layers = True


@contextlib.contextmanager
def _needing_torchs_names() -> Iterator[None]:
    try:
        yield
    except (AttributeError, ImportError, TypeError) as error:
        raise RuntimeError(
            f"vsum: the switch cannot change, because torch {torch.__version__} lacks what it "
            f"needs ({error}); upgrade vsum, or call its own functions, such as vsum.sum"
        ) from error


def _install() -> None:
    from . import (
        clipping,
        detours,
        dispatcher,
        precompiled,
        tracing,
    )  # which lean on torch's private names

    on_cuda = torch.version.cuda is not None
    with contextlib.ExitStack() as undo:  # if a step fails, those before it are undone
        tracing.trace_as_twins(dispatcher.whole_operators(), undo)
        caches.tag_keys(are_layers_exact, undo)
        precompiled.watch(_setting, _needing_torchs_names)
        clipping.replace_norm(undo)
        detours.close(undo)
        dispatcher.register(on_cuda, undo)
        _installed.push(undo.pop_all())


def _install_layers() -> None:
    from . import layers

    with contextlib.ExitStack() as undo:
        layers.install(undo)
        _installed_layers.push(undo.pop_all())
