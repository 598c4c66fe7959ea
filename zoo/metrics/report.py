"""The report on drawn rows, with each figure beside the one that real rows get."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.core.errors import InputError
from zoo.metrics import rows
from zoo.metrics.checks import as_rows
from zoo.metrics.row_space import at_most

logger = logging.getLogger(__name__)

FEWEST_ROWS = 10
# A classifier can't learn much from fewer held-out rows, and would call any generator perfect.
_ENOUGH_HELD_OUT = 500
_MOST_COUNTED, _MOST_EXTRA_COPIES = 200_000, 0.2
_MOST_LISTED, _WORST_PAIRS, _DESCRIBED_COLUMNS = 20, 5, 4

Figures = dict[str, Any]


@dataclass(frozen=True)
class Legend:
    """What the elements of a row stand for.

    Args:
        names: Each column's name.
        categories: For each column, the number of its categories, or 0 for numbers.
        spell: Gives the text for a column's place and one of its values.
    """

    names: Sequence[str]
    categories: Sequence[int]
    spell: Callable[[int, float], str] = lambda _, value: f"{value:.7g}"

    @classmethod
    def of_vectors(cls, width: int) -> Legend:
        """Plain numbers, whose columns are named x0, x1 and so on."""
        return cls([f"x{place}" for place in range(width)], [0] * width)


def row_report(
    real: np.ndarray, drawn: np.ndarray, held_out: np.ndarray | None = None, legend: Legend | None = None
) -> Figures:
    """Compares drawn rows with real ones. A figure `NAME` has `NAME_real` beside it, which real rows get.

    The real figures compare the held-out rows with `real`. Where few or none are held out, they compare
    one half of all real rows with the other, and `real_figures` says so.

    Args:
        real: The rows that the generator was trained on, [rows, columns]. A missing cell is NaN.
        drawn: The rows to judge.
        held_out: Real rows that the generator never saw.
        legend: What the columns hold. By default they are numbers.
    """
    if min(len(real), len(drawn)) < FEWEST_ROWS:
        raise InputError(f"A report needs {FEWEST_ROWS} rows on each side, not {len(real)} and {len(drawn)}.")
    real = as_rows("The real rows", real)
    drawn = as_rows("The rows to judge", drawn, real.shape[1])
    held_out = real[:0] if held_out is None else as_rows("The held-out rows", held_out, real.shape[1], 0)
    if any(np.isinf(part).any() for part in (real, drawn, held_out)):
        raise InputError("The rows must hold no infinite values.")
    legend = legend or Legend.of_vectors(real.shape[1])
    held_out = _without_training_rows(held_out, real)
    if len(held_out) >= min(_ENOUGH_HELD_OUT, len(real) / 2):
        how, reference, unseen, pair = "held-out rows", real, held_out, (real, held_out)
    else:
        how, reference = "one half of the real rows against the other", np.vstack([real, held_out])
        first, second = np.array_split(at_most(len(reference), reference), 2)
        unseen, pair = reference, (first, second)
    ours: Figures = {"detection": rows.detection(unseen, drawn, legend.categories)}
    theirs: Figures = {"detection": rows.detection(*pair, legend.categories)}
    near_ours, near_theirs = _nearness(real, drawn, held_out, legend.categories)
    ours |= near_ours | _fidelity(reference, drawn, legend)
    theirs |= near_theirs | _fidelity(*pair, legend)

    report: Figures = {"rows": {"real": len(real), "drawn": len(drawn), "held_out": len(held_out)}}
    report["real_figures"] = how
    columns, pairs, missed = ours.pop("columns"), ours.pop("pairs"), ours.pop("missed")
    for name, figure in ours.items():
        report |= {name: figure, f"{name}_real": theirs[name]}
    report["columns"] = {
        name: {"distance": float(own), "distance_real": float(other)}
        for name, own, other in zip(legend.names, columns, theirs["columns"], strict=True)
    }
    names = np.array(legend.names)[np.transpose(np.triu_indices(len(legend.names), 1))]
    report["worst_pairs"] = [
        {
            "columns": names[p].tolist(),
            "distance": float(pairs[p]),
            "distance_real": float(theirs["pairs"][p]),
        }
        for p in np.argsort(-pairs)[:_WORST_PAIRS]
    ]
    return report | {"missed": missed}


def _without_training_rows(held_out: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Rows may be equal by chance. Far more of them than within `real` were not held out at all."""
    seen = rows.copies(real, held_out)
    if seen.sum() < FEWEST_ROWS or seen.mean() < rows.copies(real).mean() + _MOST_EXTRA_COPIES:
        return held_out
    logger.warning(f"{seen.sum():,} of the {len(seen):,} held-out rows are training rows, and are left out.")
    return held_out[~seen]


def _fidelity(real: np.ndarray, other: np.ndarray, legend: Legend) -> Figures:
    columns = rows.column_distances(real, other, legend.categories)
    pairs = rows.dependence_distances(real, other, legend.categories)
    modes, strays = _missed_modes(real, other, legend)
    categories = _missed_categories(real, other, legend)
    largest = [
        sorted(found, key=lambda entry: -entry["share_real"])[:_MOST_LISTED] for found in (categories, modes)
    ]
    return {
        "shape_error": float(columns.mean()),
        "dependence_error": float(pairs.mean()) if len(pairs) else 0.0,
        "missed_modes": len(modes),
        "missed_categories": len(categories),
        "strays": strays,
        "columns": columns,
        "pairs": pairs,
        "missed": largest[0] + largest[1],
    }


def _nearness(
    real: np.ndarray, drawn: np.ndarray, held_out: np.ndarray, categories: Sequence[int]
) -> tuple[Figures, Figures]:
    """Without held-out rows, each real row is measured against all the other real rows."""
    fresh = held_out if len(held_out) >= FEWEST_ROWS else None
    ours, theirs = (
        {
            "copies": float(rows.copies(real, other).mean()),
            "nearest_distance": rows.nearest_distance(real, other, categories),
        }
        for other in (drawn, fresh)
    )
    if fresh is not None:
        halves = np.array_split(at_most(len(fresh), fresh), 2)
        ours["nearer_to_training"] = rows.nearer_to_training(real, fresh, drawn, categories)
        theirs["nearer_to_training"] = rows.nearer_to_training(real, halves[0], halves[1], categories)
    return ours, theirs


def _shares(real_counts: np.ndarray, other_counts: np.ndarray, group: int) -> dict[str, float]:
    share, share_real = (float(counts[group] / counts.sum()) for counts in (other_counts, real_counts))
    return {"share": share, "share_real": share_real}


def _missed_categories(real: np.ndarray, other: np.ndarray, legend: Legend) -> list[Figures]:
    """Missing cells count as a category, in a column of numbers too."""
    missed = []
    for place, size in enumerate(legend.categories):
        last = max(size, 1)
        codes = (np.where(np.isnan(x[:, place]), last, x[:, place] if size else 0) for x in (real, other))
        ours, theirs = (np.bincount(code.astype(int), minlength=last + 1) for code in codes)
        for code in np.flatnonzero(rows.are_missed(ours, theirs)).tolist():
            category = "(missing)" if code == last else legend.spell(place, code) if size else "(not missing)"
            missed.append(
                {"column": legend.names[place], "category": category, **_shares(ours, theirs, code)}
            )
    return missed


def _missed_modes(real: np.ndarray, other: np.ndarray, legend: Legend) -> tuple[list[Figures], float]:
    """The groups of neighbouring regions that were missed, and the share of strays."""
    real = at_most(_MOST_COUNTED, real)
    # In many dimensions a small region may hold only the rows that made it, so others must confirm it.
    fitted = 2 * len(real) // 3
    regions = rows.find_regions(real[:fitted], legend.categories)
    homes = regions(real)[0]
    ours, fresh, theirs = (
        np.bincount(home, minlength=len(regions) + 1) for home in (homes, homes[fitted:], regions(other)[0])
    )
    # A rare mode may be split into regions that are each too small to be missed for certain.
    thin = (theirs / theirs.sum() < ours / ours.sum() / 2)[:-1]
    missed = []
    for group in regions.joined(thin):
        inside = np.append(group, 0) == 1
        counts = [np.array([part[inside].sum(), part[~inside].sum()]) for part in (ours, theirs)]
        confirmed = fresh[inside].sum() > max(1, 2 * counts[1][0] * fresh.sum() / theirs.sum())
        if rows.are_missed(counts[0], counts[1])[0] and confirmed:
            near = _describe(real[inside[homes]], real, legend)
            missed.append({"mode_near": near, **_shares(counts[0], counts[1], 0)})
    return missed, float(theirs[-1] / len(other))


def _describe(members: np.ndarray, real: np.ndarray, legend: Legend) -> dict[str, str]:
    """A region's typical values, in the columns that set it apart the most."""
    apart = rows.column_distances(real[:2_000], members[:2_000], legend.categories)
    typical = {}
    for place in sorted(np.argsort(-apart)[:_DESCRIBED_COLUMNS]):
        values, counts = np.unique(members[:, place], return_counts=True)
        value = (
            values[counts.argmax()]
            if legend.categories[place]
            else np.sort(members[:, place])[len(members) // 2]
        )
        typical[legend.names[place]] = "(missing)" if np.isnan(value) else legend.spell(place, value)
    return typical
