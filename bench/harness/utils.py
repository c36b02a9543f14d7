"""What leaderboard files import from `utils`."""

import torch


class DeterministicContext:
    """Turns on torch's deterministic algorithms for a block."""

    def __enter__(self) -> "DeterministicContext":
        self._before = torch.are_deterministic_algorithms_enabled()
        torch.use_deterministic_algorithms(True)
        return self

    def __exit__(self, *_: object) -> None:
        torch.use_deterministic_algorithms(self._before)
