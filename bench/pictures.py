"""The results as pictures."""

from pathlib import Path
from statistics import geometric_mean

import matplotlib as mpl
from matplotlib.figure import Figure

from .row import COMPILED, FLOOR, SUBMISSION, TORCH, VSUM, Row
from .values import LEADERBOARD

OURS = {VSUM: ("#d62728", "o"), SUBMISSION: ("#ff9d00", "x")}


def _styles(names: list[str]) -> dict[str, tuple[str, str]]:
    colours = [mpl.colors.to_hex(mpl.colormaps["tab10"](i)) for i in (0, 2, 4, 5, 6, 7, 8, 9)]
    colours.append("navy")
    others = [name for name in names if name not in OURS and name != FLOOR]
    styles = {name: (colours[i % 9], "s^vDP<>*p"[i % 9]) for i, name in enumerate(others)}
    return OURS | {FLOOR: ("black", "")} | styles


def speed_and_error(rows: list[Row], title: str, path: Path) -> bool:
    """Speed by size; then speed against error, at the largest size, for each kind of values."""
    rows = [row for row in rows if row.section == LEADERBOARD and row.us]
    if not rows:
        return False
    styles = _styles(sorted({name for row in rows for name in row.us}))
    largest = max(row.nbytes for row in rows)
    panels = {row.label: row for row in rows if row.label and row.nbytes == largest}
    figure = Figure(figsize=(11, 7.5), layout="constrained")
    figure.suptitle(title)
    axes = figure.subplot_mosaic([["sizes"] * len(panels), list(panels)], height_ratios=[3, 2])

    by_size = axes["sizes"]
    # Sizes that only time the launch would squeeze the rest into a corner.
    shown = [row for row in rows if row.label == LEADERBOARD and row.nbytes * 1000 >= largest]
    for name, (colour, marker) in styles.items():
        if line := sorted((row.nbytes, row.gb_per_s(name)) for row in shown if name in row.us):
            by_size.plot(
                *zip(*line, strict=True),
                color=colour,
                marker=marker,
                linestyle="--" if name == FLOOR else "-",
                linewidth=2 if name in OURS else 1,
                zorder=3 if name in OURS else 2,
                label=name,
            )
    sizes = sorted({row.nbytes for row in shown})
    by_size.set(xscale="log", xlabel="elements", ylabel="GB/s", ylim=(0, None))
    by_size.set_xticks(sizes, [f"{size // 4:,}" for size in sizes])
    by_size.minorticks_off()
    by_size.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)

    for label, row in panels.items():
        for name in sorted(row.ulps.keys() & row.us.keys()):
            colour, marker = styles[name]
            axes[label].scatter(row.ulps[name], row.gb_per_s(name), color=colour, marker=marker)
        axes[label].set_xscale("symlog", linthresh=1)
        axes[label].locator_params(axis="x", numticks=6)
        axes[label].set(
            title=f"{label} data",
            xlabel="error (ulps)",
            ylabel="GB/s",
            xlim=(-0.5, 3 * max([3, *row.ulps.values()])),
            ylim=by_size.get_ylim(),
        )
    for each in axes.values():
        each.grid(alpha=0.3)
    figure.savefig(path, dpi=100)
    return True


def _times(row: Row) -> str:
    compiled = f" (compiled: {row.us[COMPILED]:,.0f})" if COMPILED in row.us else ""
    return f"{row.us[VSUM]:,.0f} µs against {row.us[TORCH]:,.0f}{compiled}"


def bars(rows: list[Row], title: str, path: Path) -> bool:
    """A bar for each labelled case, and one for the random ones. False if there is none to draw."""
    found = [
        (row.label, ratio, _times(row)) for row in rows if row.label and (ratio := row.ratio())
    ]
    if drawn := sorted(r for row in rows if row.section == "random" and (r := row.ratio())):
        span = f"geometric mean; from {drawn[0]:.2f} to {drawn[-1]:.1f}"
        found.append((f"{len(drawn)} random reductions", geometric_mean(drawn), span))
    if not found:
        return False
    labels, ratios, _ = zip(*found, strict=True)
    figure = Figure(figsize=(10, 1.3 + 0.33 * len(found)), layout="constrained")
    figure.suptitle(title)
    axes = figure.subplots()
    colours = [OURS[VSUM][0] if ratio >= 1 else "darkgrey" for ratio in ratios]
    axes.barh(labels, ratios, height=0.7, color=colours)
    axes.axvline(1, color="black", linewidth=1)
    widest = max(1, *ratios)
    for place, (_, ratio, note) in enumerate(found):
        axes.text(max(ratio, 1) + 0.015 * widest, place, f"{ratio:.2f}×", va="center")
        axes.text(1.18 * widest, place, note, va="center", color="dimgrey")
    axes.set(xlabel="speed-up over eager torch (1 is level)", xlim=(0, 1.15 * widest))
    axes.set_ylim(len(found) - 0.5, -0.5)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    figure.savefig(path, dpi=100)
    return True
