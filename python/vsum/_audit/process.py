"""The audit of one process under `vsum audit`, from its import of torch to its report."""

import atexit
import contextlib
import multiprocessing.util
import os
from collections import Counter
from pathlib import Path

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils._python_dispatch import _get_current_dispatch_mode
from torch.utils.data import get_worker_info

from .auditor import Auditor
from .report import Call, Report


def _say(text: str) -> None:
    """In one write, so that ranks do not cut into each other's lines."""
    with contextlib.suppress(OSError):  # the program may have closed it
        os.write(2, f"{text}\n".encode())


def _identity() -> dict[str, int | None]:
    named, worker = os.environ.get("RANK", ""), get_worker_info()
    rank = int(named) if named.isdecimal() else None
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        rank = torch.distributed.get_rank()
    return {"rank": rank, "worker": worker.id if worker else None, "process": os.getpid()}


class ProcessAudit(Auditor):
    def __init__(self, steps: int | None, json: str | None) -> None:
        super().__init__()
        self._most_steps, self._json = steps, json
        self._forget()

    def _forget(self) -> None:
        self.report = Report()
        self._steps: Counter[int] = Counter()  # of each optimizer
        self._identity: dict[str, int | None] = {}
        self._announced: set[str] = set()

    def start(self) -> None:
        self.__enter__()  # type: ignore[no-untyped-call]
        atexit.register(self._end)
        os.register_at_fork(after_in_child=self._forget)
        multiprocessing.util.register_after_fork(self, ProcessAudit._end_with_child)
        if self._most_steps:
            register_optimizer_step_post_hook(torch.compiler.disable(self._count_step))

    def _end_with_child(self) -> None:
        """A child that multiprocessing has forked skips `atexit`."""
        multiprocessing.util.Finalize(None, self._end, exitpriority=0)

    def _title(self) -> str:
        known = [
            f"{name} {number}" for name, number in self._identity.items() if number is not None
        ]
        return f"vsum audit, {', '.join(known)}"

    def note(self, call: Call) -> None:
        if self._most_steps and get_worker_info():  # which takes no steps, and so would never end
            self.is_over = True
            return
        if self._identity.get("rank") is None or get_worker_info():  # the group is gone by the end
            self._identity = _identity()
        super().note(call)
        if call.varied and call.operator not in self._announced:  # now, as the job may be killed
            self._announced.add(call.operator)
            _say(f"{self._title()}: {call.operator} varies ({call.place or 'no place known'})")

    def _count_step(self, optimizer: object, *_: object) -> None:
        self._steps[id(optimizer)] += 1
        if self._steps[id(optimizer)] == self._most_steps:
            self._end()

    def _end(self) -> None:
        if _get_current_dispatch_mode() is self:
            self.__exit__(None, None, None)  # type: ignore[no-untyped-call]
        was_over, self.is_over = self.is_over, True
        if was_over or not self.report.calls:  # a launcher makes none
            return
        if self._identity["worker"] is not None and not self.report.varying:
            return  # each epoch may start many workers
        _say(f"\n{self._title()}:\n{self.report}")
        if self._json:
            with Path(self._json).open("ab", buffering=0) as file:
                file.write(f"{self.report.to_json(**self._identity)}\n".encode())
