"""Moves a trained recogniser's thresholds to suit new data. Its labels and probabilities stay as they are."""

import numpy as np

from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.recognition import evaluation
from zoo.recognition.calibration import lower_bound
from zoo.recognition.recognizer import Recognizer

_FEWEST_EXAMPLES = 3
# The range of typical log-likelihoods grows to hold the new examples between these quantiles.
_BULK = (0.05, 0.95)


def keeping(scores: np.ndarray, share: float) -> float:
    """The threshold that this `share` of new examples reach on average, if they score like `scores`."""
    if not 0 < share < 1:
        raise InputError(f"`keep` must lie between 0 and 1, such as 0.95, and not at {share}.")
    if len(scores) < _FEWEST_EXAMPLES:
        raise InputError(
            f"`data` has {len(scores)} example(s) that the model can score and was not trained on. "
            f"Give at least {_FEWEST_EXAMPLES} new ones."
        )
    # 1 − 0.9 falls just short of 0.1, which would cost a whole rank.
    return lower_bound(scores, round(1 - share, 12))


def keep_in_set(model: Recognizer, examples: Examples, share: float) -> dict[str, float]:
    """Makes the `in_set` of `model` accept this `share` of examples that are like these `examples`.

    Returns:
        The new threshold, and the share of the examples that it accepts.
    """
    calibration, answer = model.calibration, evaluation.answers(model, examples)
    if (solved := answer["converged"]).any():
        # Another microphone shifts all likelihoods, and their penalty would then drown the evidence.
        lowest, highest = np.quantile(answer["log_likelihood"][solved], _BULK)
        calibration.lowest_typical.assign(min(lowest, calibration.lowest_typical.numpy()))
        calibration.highest_typical.assign(max(highest, calibration.highest_typical.numpy()))
    scores = evaluation.answers(model, examples)["in_set_score"]
    threshold = keeping(scores[solved], share)
    calibration.threshold.assign(threshold)
    return {"in_set_threshold": threshold, "in_set": float(np.mean(scores >= threshold))}
