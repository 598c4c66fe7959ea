"""Draws real and drawn rows side by side."""

import math
from typing import TYPE_CHECKING

import numpy as np

from zoo.metrics.row_report import Legend
from zoo.metrics.row_space import Embedding, at_most
from zoo.metrics.rows import column_distances

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = {"real": "dimgrey", "drawn": "crimson"}
_POINTS, _MOST_COLUMNS, _ACROSS, _BARS, _BINS = 5_000, 16, 4, 8, 24


def side_by_side(real: np.ndarray, drawn: np.ndarray, legend: Legend | None = None) -> "Figure":
    """Two scatter plots with the same axes, above the columns' histograms, the least alike first.

    Args:
        real: Real rows, [rows, columns]. A missing cell is NaN.
        drawn: Drawn rows.
        legend: What the columns hold. By default they are numbers.
    """
    from matplotlib.figure import Figure

    legend = legend or Legend.of_vectors(real.shape[1])
    drawn = np.where(np.isinf(drawn), np.nan, drawn)
    distances = column_distances(real, drawn, legend.categories)
    shown = np.argsort(-distances, kind="stable")[:_MOST_COLUMNS]
    across = min(len(shown), _ACROSS)
    down = math.ceil(len(shown) / across)
    figure = Figure((12, 5 + 2.2 * down), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=[5, 2.2 * down])
    count = min(len(real), len(drawn), _POINTS)
    _scatter(
        top.subplots(1, 2, sharex=True, sharey=True), at_most(count, real), at_most(count, drawn), legend
    )
    for number, place in enumerate(shown):
        axes = bottom.add_subplot(down, across, number + 1)
        axes.set_title(f"{legend.names[place][:28]}: {distances[place]:.1%} off", size=9, parse_math=False)
        axes.tick_params(labelsize=7)
        (_bars if legend.categories[place] else _histogram)(
            axes, real[:, place], drawn[:, place], place, legend
        )
    return figure


def _scatter(panels: np.ndarray, real: np.ndarray, drawn: np.ndarray, legend: Legend) -> None:
    """Two columns of numbers are shown as they are, and any other rows by their principal components."""
    numeric = np.flatnonzero(np.equal(legend.categories, 0))
    if len(numeric) == 2:
        clouds, names = [real[:, numeric], drawn[:, numeric]], [legend.names[place] for place in numeric]
    else:
        embed = Embedding(real, legend.categories)
        points = embed(real)
        directions = np.linalg.eigh(np.cov(points.T))[1][:, :-3:-1]
        clouds, names = (
            [points @ directions, embed(drawn) @ directions],
            ["first component", "second component"],
        )
    for axes, cloud, (title, colour) in zip(panels, clouds, _COLOURS.items(), strict=True):
        axes.scatter(*cloud.T, 4 if len(cloud) > 1_000 else 12, colour, linewidths=0, alpha=0.6)
        axes.set_title(title, color=colour)
        axes.set_xlabel(names[0], parse_math=False)
    panels[0].set_ylabel(names[1], parse_math=False)
    if len(numeric) == 2:
        for axis, place in zip((panels[0].xaxis, panels[0].yaxis), numeric, strict=True):
            axis.set_major_formatter(lambda value, _, place=place: legend.spell(place, value))


def _bars(axes: "Axes", real: np.ndarray, drawn: np.ndarray, place: int, legend: Legend) -> None:
    codes, counts = np.unique(np.nan_to_num(real, nan=-1), return_counts=True)
    codes = codes[np.argsort(-counts)[:_BARS]]
    for shift, column, colour in zip((-0.2, 0.2), (real, drawn), _COLOURS.values(), strict=True):
        shares = (np.nan_to_num(column, nan=-1)[:, None] == codes).mean(axis=0)
        axes.barh(np.arange(len(codes)) + shift, shares, 0.4, color=colour)
    names = ["(missing)" if code < 0 else legend.spell(place, code)[:16] for code in codes]
    axes.set_yticks(range(len(codes)), names, parse_math=False)
    axes.invert_yaxis()


def _histogram(axes: "Axes", real: np.ndarray, drawn: np.ndarray, place: int, legend: Legend) -> None:
    known = np.concatenate([real, drawn]).astype(np.float64)
    edges = np.histogram_bin_edges(known[~np.isnan(known)], _BINS)
    for column, colour in zip((real, drawn), _COLOURS.values(), strict=True):
        shares = np.histogram(column, edges)[0] / len(column)
        axes.stairs(shares, edges, color=colour, fill=column is real, alpha=0.5 if column is real else 1)
    ticks = edges[[0, _BINS // 2, -1]]
    axes.set_xticks(ticks, [legend.spell(place, tick)[:12] for tick in ticks], parse_math=False)
