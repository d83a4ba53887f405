"""Learning curves."""

import io
import math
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
ONE_SHOT_PANELS = (
    ("Loss", ("loss",), False),
    ("Objects found", ("found", "found_in_video"), False),
    ("Predicted poses, mm", ("thing_error_mm", "destination_error_mm"), True),
    ("Cloning", ("action_loss", "gripper_loss"), False),
    ("Telling the family", ("family_accuracy",), False),
    ("Inner gradient", ("clipped_share",), False),
)
_COLOURS = {"vision": "#0072b2", "state": "#d55e00", "real": "#009e73", "locator": "#555555"}


def curves_svg(rows: Rows, panels: Sequence[Panel]) -> bytes:
    """Panels with nothing to show are left out."""
    logged = {name.partition("/")[2] for row in rows for name in row}
    panels = [panel for panel in panels if logged.intersection(panel[1])]
    lines = max(math.ceil(len(panels) / 3), 1)
    figure = Figure(figsize=(11, 2.8 * lines), layout="constrained")
    for index, (title, metrics, log) in enumerate(panels):
        axes = figure.add_subplot(lines, 3, index + 1, title=title, xlabel="steps")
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
        axes.set_yscale("log" if log else "linear")
        axes.legend(frameon=False, fontsize="small")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    return as_svg(figure)


def as_svg(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="svg")
    return content.getvalue()
