"""The plots of `report.html`. Each takes what `kinrl.fit` or `kinrl.load` returns, and gives a Matplotlib figure."""

from kinrl.report.plots import (
    plot_carry_over,
    plot_controller,
    plot_effects,
    plot_group_effects,
    plot_groups,
    plot_learning,
    plot_moderator,
    plot_trend,
    plot_value,
)

__all__ = [
    "plot_carry_over",
    "plot_controller",
    "plot_effects",
    "plot_group_effects",
    "plot_groups",
    "plot_learning",
    "plot_moderator",
    "plot_trend",
    "plot_value",
]
