"""Draws real and drawn rows side by side."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from zoo.core.pictures import new_figure
from zoo.metrics.report import Legend
from zoo.metrics.row_space import Embedding, at_most
from zoo.metrics.rows import column_distances

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

_COLOURS = {"real": "dimgrey", "drawn": "crimson"}
_POINTS, _MOST_COLUMNS, _ACROSS, _BARS, _BINS = 5_000, 16, 4, 8, 24


def side_by_side(real: np.ndarray | None, drawn: np.ndarray, legend: Legend | None = None) -> Figure:
    """Two scatter plots with the same axes, above the columns' histograms, the least alike first.

    Args:
        real: Real rows, or None to show the drawn ones alone.
        drawn: Drawn rows, [rows, columns]. A missing cell is NaN.
        legend: What the columns hold. By default they are numbers.
    """
    legend = legend or Legend.of_vectors(drawn.shape[1])
    sets = {"real": real, "drawn": np.where(np.isinf(drawn), np.nan, drawn)}
    named = {name: rows for name, rows in sets.items() if rows is not None}
    distances = column_distances(named.get("real", named["drawn"]), named["drawn"], legend.categories)
    shown = np.argsort(-distances, kind="stable")[:_MOST_COLUMNS]
    across = min(len(shown), _ACROSS)
    down = math.ceil(len(shown) / across)
    figure = new_figure(12, 5 + 2.2 * down, "constrained")
    halves = figure.add_gridspec(2, height_ratios=[5, 2.2 * down])
    top, bottom = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    count = min(_POINTS, *map(len, named.values()))
    panels = top.subplots(1, len(named), sharex=True, sharey=True, squeeze=False)[0]
    _scatter(panels, {name: at_most(count, rows) for name, rows in named.items()}, legend)
    for number, place in enumerate(shown):
        axes = bottom.add_subplot(down, across, number + 1)
        error = "" if real is None else f": {distances[place]:.1%} off"
        axes.set_title(legend.names[place][:28] + error, size=9, parse_math=False)
        axes.tick_params(labelsize=7)
        draw = _bars if legend.categories[place] else _histogram
        draw(axes, {name: rows[:, place] for name, rows in named.items()}, partial(legend.spell, place))
    return figure


def _scatter(panels: np.ndarray, sets: dict[str, np.ndarray], legend: Legend) -> None:
    """Two columns of numbers are shown as they are, and any other rows by their principal components."""
    numeric = np.flatnonzero(np.equal(legend.categories, 0)).tolist()
    if len(numeric) == 2:
        clouds, names = [rows[:, numeric] for rows in sets.values()], [legend.names[p] for p in numeric]
        for axis, place in zip((panels[0].xaxis, panels[0].yaxis), numeric, strict=True):
            column = np.concatenate([rows[:, place] for rows in sets.values()])
            _label(axis, _edges(column), partial(legend.spell, place))
    else:
        embed = Embedding(next(iter(sets.values())), legend.categories)
        clouds, names = [embed(rows) for rows in sets.values()], ["first component", "second component"]
        centred = clouds[0] - clouds[0].mean(axis=0)
        clouds = [cloud @ np.linalg.eigh(centred.T @ centred)[1][:, [-1, -2]] for cloud in clouds]
    for axes, cloud, name in zip(panels, clouds, sets, strict=True):
        axes.scatter(*cloud.T, 4 if len(cloud) > 1_000 else 12, _COLOURS[name], linewidths=0, alpha=0.6)
        axes.set_title(name, color=_COLOURS[name])
        axes.set_xlabel(names[0], parse_math=False)
    panels[0].set_ylabel(names[1], parse_math=False)


def _bars(axes: Axes, sets: dict[str, np.ndarray], spell: Callable[[float], str]) -> None:
    sets = {name: np.nan_to_num(column, nan=-1) for name, column in sets.items()}
    codes, counts = np.unique(next(iter(sets.values())), return_counts=True)
    codes = codes[np.argsort(-counts)[:_BARS]]
    for shift, (name, column) in enumerate(sets.items()):
        shares = (column[:, None] == codes).mean(axis=0)
        axes.barh(np.arange(len(codes)) + 0.4 * shift - 0.2, shares, 0.4, color=_COLOURS[name])
    names = ["(missing)" if code < 0 else spell(code)[:16] for code in codes]
    axes.set_yticks(range(len(codes)), names, parse_math=False)
    axes.invert_yaxis()


def _histogram(axes: Axes, sets: dict[str, np.ndarray], spell: Callable[[float], str]) -> None:
    edges = _edges(np.concatenate(list(sets.values())))
    for name, column in sets.items():
        shares = np.histogram(column, edges)[0] / len(column)
        axes.stairs(shares, edges, color=_COLOURS[name], fill=name == "real", alpha=0.7)
    _label(axes.xaxis, edges, spell)


def _edges(column: np.ndarray) -> np.ndarray:
    return np.histogram_bin_edges(column[~np.isnan(column)].astype(np.float64), _BINS)


def _label(axis: Axis, edges: np.ndarray, spell: Callable[[float], str]) -> None:
    """Marks the ends and the middle as the table would write them, since a value may stand for a date."""
    ticks = edges[[0, _BINS // 2, -1]]
    axis.set_ticks(ticks, [spell(tick)[:12] for tick in ticks], parse_math=False)
