"""Finds which of a program's operators vary from run to run, and which keep torch's rounding."""

import contextlib
from collections.abc import Iterator

from .report import Report


@contextlib.contextmanager
def audit() -> Iterator[Report]:
    """Runs each operator of the block twice more on the same inputs, and fills in a report.

    It covers this thread and its backward passes, under whatever setting the switch has. Print the
    report, or read its sets of aten's names: `exact`, `inexact` and `varying`.
    """
    from .auditor import Auditor  # which imports Dynamo

    with Auditor() as auditor:
        yield auditor.report
