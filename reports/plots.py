"""Success rates with their intervals, drawn."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from .curves import as_svg
from .scores import Score


def intervals_svg(
    rows: Sequence[tuple[str, Score, float | None]], measured: str, published: str
) -> bytes:
    """One line for each row's name, score and any published figure. The last two name those."""
    figure = Figure(figsize=(8, 1.2 + 0.32 * len(rows)), layout="constrained")
    axes, (names, scores, figures) = figure.add_subplot(), zip(*rows, strict=True)
    places = range(len(rows))
    axes.hlines(places, *zip(*(score.interval for score in scores), strict=True), color="#0072b2")
    axes.plot([s.strict_success for s in scores], places, "o", color="#0072b2", label=measured)
    figures = [float("nan") if value is None else value for value in figures]
    axes.plot(figures, places, "x", color="#d55e00", label=published)
    axes.set_yticks(places, names)
    axes.set(xlim=(-0.02, 1.02), ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x", color="#eeeeee")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return as_svg(figure)
