"""The contenders' names, and one case's results as the JSON holds them."""

from dataclasses import dataclass, field

VSUM, TORCH, COMPILED, CUB, FLOOR = "vsum", "torch", "torch.compile", "CUB", "read floor"
SUBMISSION, SLOW_FP64, EARLIER = "submission.py", "slow fp64", "earlier build"
DETERMINISTIC = "deterministic torch"
BARE = "vsum's C ABI"  # this build, called just as the earlier one is
EXACT = (VSUM, BARE, EARLIER, SLOW_FP64, SUBMISSION)  # for these, any wrong bit is a failure


@dataclass
class Row:
    """Each dict is by contender."""

    section: str
    name: str
    label: str | None
    kind: str | None = None
    nbytes: int = 0  # of the input
    us: dict[str, float] = field(default_factory=dict)  # the median, or in ranked mode the mean
    spread_us: dict[str, float] = field(default_factory=dict)  # the interquartile range
    ulps: dict[str, int] = field(default_factory=dict)  # the error, in the fp32 race
    checked: int = 0  # outputs compared with the oracle
    failures: dict[str, str] = field(default_factory=dict)
    seconds: float = 0  # that the whole case took

    def ratio(self, rival: str = TORCH, ours: str = VSUM) -> float | None:
        """The rival's time over ours. A wrong result has no speed."""
        if {ours, rival} <= self.us.keys() and ours not in self.failures:
            return self.us[rival] / self.us[ours]
        return None

    def ratio_to_earlier(self) -> float | None:
        return self.ratio(EARLIER, BARE if BARE in self.us else VSUM)

    def gb_per_s(self, name: str) -> float:
        return self.nbytes / self.us[name] / 1e3

    @property
    def failed(self) -> bool:
        return any(name in self.failures for name in EXACT)
