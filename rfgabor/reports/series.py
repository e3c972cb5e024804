"""Settings arranged along the papers' axes, for tables and figures alike."""

from collections import defaultdict

from rfgabor.reports.settings import CONVS, REGULARIZERS, Setting, conv_name, extra_names
from rfgabor.reports.study import Study


def by_rate(study: Study) -> dict[str, dict[float, Setting]]:
    """A line for each regularizer and each choice of the other axes. The run without a regularizer is its rate 0."""
    plain = {each.without("regularizer."): each for each in study.settings if each.axes.regularizer == "none"}
    several_convs = len({conv_name(each.axes) for each in study.settings}) > 1
    lines: dict[str, dict[float, Setting]] = defaultdict(dict)
    for setting in study.settings:
        axes = setting.axes
        rates = {setting.values.get(f"regularizer.{name}") for name in ("dropout", "rotaflip")} - {None, 0}
        if axes.regularizer != "none" and axes.rate is not None and len(rates) < 2:
            name = [REGULARIZERS.get(axes.regularizer, axes.regularizer), *[conv_name(axes)] * several_convs]
            line = lines[", ".join(name + extra_names(setting))]
            if zero := plain.get(setting.without("regularizer.")):
                line[0] = zero
            line[axes.rate] = setting
    return {name: dict(sorted(line.items())) for name, line in lines.items() if len(line) > 1}


def by_uv(study: Study) -> dict[str, dict[tuple[int, int | None], Setting]]:
    """A grid of U and V for each choice of the other axes. GConv has no V."""
    grids = defaultdict(list)
    for setting in study.settings:
        if setting.axes.U is not None:
            grids[setting.without("conv.orientations", "conv.scales")].append(setting)
    return {
        grid[0].label.replace(conv_name(grid[0].axes), CONVS.get(grid[0].axes.conv, grid[0].axes.conv), 1): {
            (each.axes.U or 0, each.axes.V): each for each in grid
        }
        for grid in grids.values()
        if len(grid) > 1
    }
