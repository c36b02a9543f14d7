"""The switch that brings torch's own reductions to vsum. Its kernels are in csrc/torch/switch."""

import contextlib
import threading
import warnings

import torch

from . import _compiled_caches, _compiled_ops, _loader, _torch_clipping

_lock = threading.RLock()
_enabled = False
_installed = contextlib.ExitStack()  # closing it undoes all that the switch has done


class _Restorer:
    """At the end of a `with`, puts back the setting that was found."""

    def __init__(self, earlier: bool) -> None:
        self._earlier = earlier

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _set(self._earlier)


def use_exact_reductions(mode: bool = True) -> _Restorer:
    """Makes torch's own sums, means, variances, norms, dots and scatter sums exactly rounded.

    The setting is for the whole process, and takes effect at once. In a `with`, the earlier
    setting comes back at the end. Only the rounding changes; docs/switch.md lists the operators.
    """
    if not isinstance(mode, bool):
        raise TypeError(f"vsum: mode is a {type(mode).__name__}; use True or False")
    return _Restorer(_set(mode))


def are_exact_reductions_enabled() -> bool:
    """Whether `use_exact_reductions` is on."""
    return _enabled


def operators() -> list[str]:
    """The overloads in the switch's table, such as "aten::sum.dim_IntList"."""
    names: list[str] = torch.ops.vsum._switched_operators()
    return names


def _set(mode: bool) -> bool:
    """Returns the earlier setting."""
    global _enabled
    if torch.compiler.is_dynamo_compiling():  # the graph must end here, as its setting does
        return bool(torch.compiler.disable(_set, reason="vsum's switch is being set")(mode))
    with _lock:
        if mode == _enabled:
            return mode
        try:
            with _compiled_caches.setting_may_change(are_exact_reductions_enabled):
                if mode:
                    _install()
                else:
                    _installed.close()
                _enabled = mode
        except (AttributeError, TypeError) as error:
            raise RuntimeError(
                f"vsum: the switch cannot change, because torch {torch.__version__} lacks what it "
                f"needs ({error}); upgrade vsum, or call its own functions, such as vsum.sum"
            ) from error
    return not mode


def _install() -> None:
    on_cuda = _loader.has_cuda() and torch.version.cuda is not None
    if not on_cuda and torch.cuda.is_available():
        warnings.warn(
            "vsum: reductions on the GPU keep torch's rounding, because vsum was built without "
            "CUDA; install it again where nvcc is on PATH",
            stacklevel=4,
        )
    with contextlib.ExitStack() as undo:  # if a step fails, those before it are undone
        _compiled_ops.trace_as_twins(operators(), undo)
        _compiled_caches.tag_keys(undo)
        _torch_clipping.replace_norm(are_exact_reductions_enabled, undo)
        torch.ops.vsum._set_switch(True, on_cuda)
        undo.callback(torch.ops.vsum._set_switch, False, False)
        _installed.push(undo.pop_all())
