"""The results as text: a line for each case, and a summary."""

from collections.abc import Callable
from statistics import geometric_mean

from .row import DETERMINISTIC, EARLIER, FLOOR, SLOW_FP64, TORCH, VSUM, Row

SLOWER = (
    1.02  # the summary lists every case that takes more than this times the earlier build's time
)


def _cell(value: float | None, form: str, width: int) -> str:
    return ("-" if value is None else format(value, form)).rjust(width)


def heading(earlier: bool) -> str:
    columns = f"{'vsum µs':>9}{'torch µs':>9}{'ratio':>6}" + f"{'earlier':>8}" * earlier
    return f"{columns}  case (a ratio is the other's time over vsum's)"


def line(row: Row) -> str:
    others = [] if row.ulps else [name for name in row.us if name not in (VSUM, TORCH, EARLIER)]
    notes = [f"{name} {row.us[name]:.1f} µs" for name in others]
    notes += [f"{name} FAILED: {reason}" for name, reason in row.failures.items()]
    if not row.checked and not row.failures:
        notes.append("too long to check")
    cells = [_cell(row.us.get(name), ".1f", 9) for name in (VSUM, TORCH)]
    cells.append(_cell(row.ratio(), ".2f", 6))
    if EARLIER in row.us or EARLIER in row.failures:
        cells.append(_cell(row.ratio_to_earlier(), ".3f", 8))
    return f"{''.join(cells)}  {'; '.join([row.name, *notes])}"


def table(row: Row) -> str:
    """Every contender of one case, fastest first."""
    columns = f"{'µs':>10}{'spread':>9}{'GB/s':>8}{'× floor':>9}{'× earlier':>10}{'ulps':>12}"
    lines = [f"    {'contender':<18}{columns}"]
    for name, us in sorted(row.us.items(), key=lambda item: item[1]):
        lines.append(
            f"    {name:<18}{us:>10.2f}{row.spread_us[name]:>9.2f}{row.gb_per_s(name):>8.1f}"
            f"{_cell(row.ratio(name, FLOOR), '.3f', 9)}{_cell(row.ratio(name, EARLIER), '.4f', 10)}"
            f"{_cell(row.ulps.get(name), 'd', 12)}"
        )
    return "\n".join(lines) + "\n"


def _span(title: str, rows: list[Row], ratio: Callable[[Row], float | None]) -> list[str]:
    if not (ratios := sorted(each for row in rows if (each := ratio(row)))):
        return []
    mean, span = geometric_mean(ratios), f"{ratios[0]:.3f} to {ratios[-1]:.3f}"
    return [f"{title}: geometric mean {mean:.3f} over {len(ratios)}, from {span}"]


def summary(rows: list[Row]) -> str:
    """Each section against torch; then against the earlier build; then every failure."""
    lines, earlier = [], []
    for section in dict.fromkeys(row.section for row in rows):
        own = [row for row in rows if row.section == section]
        lines += _span(section, own, Row.ratio)
        lines += _span("  with slow fp64", own, lambda row: row.ratio(TORCH, SLOW_FP64))
        lines += _span("  against deterministic torch", own, lambda row: row.ratio(DETERMINISTIC))
        for kind in dict.fromkeys(row.kind for row in own if row.kind):
            lines += _span(f"  {kind}", [row for row in own if row.kind == kind], Row.ratio)
        worst = sorted(filter(Row.ratio, own), key=lambda row: row.ratio() or 0)
        lines += map(line, worst[: 3 + len(worst) // 40])
        earlier += _span(f"{section}, against the earlier build", own, Row.ratio_to_earlier)
    if earlier:
        slower = [row for row in rows if (row.ratio_to_earlier() or 1) * SLOWER < 1]
        slower.sort(key=lambda row: row.ratio_to_earlier() or 0)
        count = f"{len(slower)} cases are more than {SLOWER - 1:.0%} slower than the earlier build"
        lines += ["", *earlier, count, *map(line, slower)]
    failed = [line(row) for row in rows if row.failures]
    return "\n".join([*lines, "", f"{len(failed)} of {len(rows)} cases had a failure", *failed])
