"""Learning curves."""

import io
from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from .metrics import Rows

# Each panel: its title, the metrics that it draws for each agent, and whether its scale is log.
Panel = tuple[str, tuple[str, ...], bool]
TRAINING_PANELS = (
    ("Strict success", ("strict_success",), False),
    ("Mean reward", ("mean_reward",), False),
    ("Supervised losses", ("cloning_loss", "position_loss"), True),
    ("Gradient norms", ("cloning_gradient_norm", "mpo_gradient_norm"), True),
    ("KL over its bound", ("kl_mean", "kl_stddev"), True),
    ("Exploration", ("stddev",), False),
)
ADAPTATION_PANELS = (
    ("Simulated success", ("strict_success",), False),
    ("Supervised losses", ("cloning_loss", "position_loss"), True),
    ("Self-supervised loss", ("cfd_loss", "tcn_loss", "domain_loss"), False),
    ("Accuracy", ("cfd_accuracy", "domain_accuracy"), False),
    ("Alignment", ("moment_loss", "drift_loss"), True),
    ("Finding the gripper", ("error_px",), True),
)
_COLOURS = {"vision": "#0072b2", "state": "#d55e00", "real": "#009e73", "locator": "#555555"}


def curves_svg(rows: Rows, panels: Sequence[Panel]) -> bytes:
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    for index, (title, metrics, log) in enumerate(panels):
        axes = figure.add_subplot(2, 3, index + 1, title=title, xlabel="steps")
        for role, colour in _COLOURS.items():
            for metric, style in zip(metrics, ("-", ":", "--"), strict=False):
                name = f"{role}/{metric}"
                if points := [(row["steps"], row[name]) for row in rows if name in row]:
                    marker = "." if len(points) < 30 else ""
                    axes.plot(
                        *zip(*points, strict=True),
                        ls=style,
                        marker=marker,
                        color=colour,
                        label=name,
                    )
        if axes.lines:
            axes.set_yscale("log" if log else "linear")
            axes.legend(frameon=False, fontsize="small")
        else:
            axes.text(0.5, 0.5, "nothing logged", ha="center", transform=axes.transAxes)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    return as_svg(figure)


def as_svg(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="svg")
    return content.getvalue()
