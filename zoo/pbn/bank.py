"""Separately trained PBNs as one classifier, alone or mixed with an ordinary network."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import scipy
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.core.examples import Examples
from zoo.core.rows import where_rows
from zoo.keyed import Keys
from zoo.pbn.generative import Generated, GenerativeRecognizer, RandomLayers
from zoo.pbn.model import PBN
from zoo.recognition.calibration import Scores, cross_entropy
from zoo.recognition.recognizer import Recognizer

MIXING_CONSTANTS = np.linspace(0, 1, 21)
# A likelihood can be wrong by thousands of nats. Without a floor, a few such rows would cost it all weight.
_LEAST_CHANCE = 1e-3


@keras.saving.register_keras_serializable("zoo")
class Bank(GenerativeRecognizer):
    """Each class is judged by the member that was trained on it.

    The paper picks the class with the highest likelihood. That favours whichever member is the
    better density, so `finalize` balances them on validation data:

        bank = a·log p(x | class) + b·(the member's own output for the class) + an offset per class
        logits = (1 − mixing)·bank + mixing·(the classifier's log-probabilities)

    Args:
        members: Trained PBNs, each with classes of its own.
        classifier: A trained recogniser of all those classes, to mix in.

    Example:
        >>> bank = zoo.Bank([zoo.load("pbn_no_go"), zoo.load("pbn_bird_bed")])
        >>> bank.fit(x_validation, y_validation)
    """

    def __init__(self, members: Sequence[PBN], classifier: Recognizer | None = None, **kwargs: Any) -> None:
        first = members[0]
        classes = [name for member in members for name in member.classes]
        _check_compatible(members, classifier, classes)
        kwargs["preprocessor"] = first.preprocessor.from_config(first.preprocessor.get_config())
        super().__init__(classes, first.example_shape, **kwargs)
        self.members, self.classifier = list(members), classifier
        self.balance = self.add_weight((2,), "zeros", trainable=False, name="balance")
        self.balance.assign([1, 0])
        self.offsets = self.add_weight((len(classes),), "zeros", trainable=False, name="offsets")
        self.mixing = self.add_weight((), "zeros", trainable=False, name="mixing")
        self.built = True

    @property
    def depth(self) -> int:
        return min(member.depth for member in self.members)

    def parts(self, x: tf.Tensor) -> tuple[Scores, tf.Tensor]:
        """The members' scores side by side, and the classifier's logits in the same order."""
        each = [member.scores(x) for member in self.members]
        evidence = tf.concat([scores.evidence for scores in each], axis=1)
        likelihoods = tf.concat([scores.class_log_likelihood for scores in each], axis=1)
        converged = tf.reduce_all([scores.converged for scores in each], axis=0)
        members = Scores(likelihoods, evidence, likelihoods, converged)
        if self.classifier is None:
            return members, tf.zeros_like(evidence)
        return members, tf.gather(self.classifier.logits(x), self._order(), axis=1)

    def _order(self) -> list[int]:
        return [self.classifier.classes.index(name) for name in self.classes] if self.classifier else []

    def mixed_logits(self, members: Scores, outside: tf.Tensor, mixing: tf.Tensor | float) -> tf.Tensor:
        """The logits from the `members`' scores and the classifier's logits `outside`, at that `mixing`."""
        bank = tf.reduce_sum(_balanced_terms(members) * self.balance, axis=-1) + self.offsets
        if self.classifier is None:
            return bank
        return (1 - mixing) * bank + mixing * self.classifier.calibration.scaled(outside, self._order())

    def scores(self, x: tf.Tensor) -> Scores:
        members, outside = self.parts(x)
        evidence = members.evidence if self.classifier is None else (members.evidence + outside) / 2
        logits = self.mixed_logits(members, outside, self.mixing)
        return members._replace(logits=logits, evidence=evidence)

    def evidence(self, x: tf.Tensor) -> tf.Tensor:
        own = tf.concat([member.evidence(x) for member in self.members], axis=1)
        if self.classifier is None:
            return own
        return (own + tf.gather(self.classifier.evidence(x), self._order(), axis=1)) / 2

    def finalize(self, validation: Examples) -> None:
        (members, outside), labels = self.scored(validation, self.parts)
        weights, offsets = _fitted_balance(_balanced_terms(members).numpy(), labels, self.settings.balance)
        self.balance.assign(weights)
        self.offsets.assign(offsets)
        if self.classifier is not None:
            mixed = (self.mixed_logits(members, outside, m).numpy() for m in MIXING_CONSTANTS)
            self.mixing.assign(
                MIXING_CONSTANTS[np.argmin([cross_entropy(m, labels, self.settings.balance) for m in mixed])]
            )
        super().finalize(validation)

    def check_weights(self) -> None:
        for member in self.members:
            member.check_weights()

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        """A bank's members are trained already, so `fit` only scores `data`, and then balances them."""
        return self.test_step(data)

    def optimized_weights(self) -> list[keras.Variable]:
        return []

    def reconstruct_batch(
        self, x: tf.Tensor, layer: int | None = None, random_layers: RandomLayers = 0, seed: int = 0
    ) -> Generated:
        """Through the member whose class wins."""
        each = [member.reconstruct_batch(x, layer, random_layers, seed) for member in self.members]
        return self._by_owner(tf.argmax(self.logits(x), axis=1, output_type=tf.int32), each)

    def synthesize(self, labels: tf.Tensor, keys: Keys, from_prior: bool = False) -> Generated:
        each = [
            member.synthesize((labels - first) % len(member.classes), keys, from_prior)
            for member, first in zip(self.members, self._first_labels(), strict=True)
        ]
        return self._by_owner(labels, each)

    def _first_labels(self) -> list[int]:
        return [self.classes.index(member.classes[0]) for member in self.members]

    def _by_owner(self, labels: tf.Tensor, each: list[Generated]) -> Generated:
        x, found = each[0]
        for first, own in zip(self._first_labels()[1:], each[1:], strict=True):
            x, found = (
                where_rows(labels >= first, own.x, x),
                tf.where(labels >= first, own.found, found),
            )
        return Generated(x, found)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        del config["classes"], config["preprocessor"]
        return {**config, "members": list(self.members), "classifier": self.classifier}


def _balanced_terms(members: Scores) -> tf.Tensor:
    """[B, classes, 2]. Likelihoods count from the best, whose own level says nothing of the class."""
    relative = members.logits - tf.reduce_max(members.logits, axis=1, keepdims=True)
    return tf.stack([relative, members.evidence], axis=-1)


def _fitted_balance(terms: np.ndarray, labels: np.ndarray, balanced: bool) -> tuple[np.ndarray, np.ndarray]:
    """The weights of the two `terms`, and each class's offset, that explain the `labels` best."""
    terms = terms.astype(np.float64)
    spread, offsets = terms.std(axis=(0, 1)), np.zeros(terms.shape[1])

    def loss(values: np.ndarray) -> float:
        chances = scipy.special.log_softmax((terms / spread) @ values[:2] + values[2:], axis=1)
        floored = np.logaddexp(chances, np.log(_LEAST_CHANCE))
        return cross_entropy(floored, labels, balanced) + values[2:] @ values[2:] / len(labels)

    # The floor makes more than one optimum. The second start is the paper's rule, by likelihood alone.
    starts = (np.r_[1, 1, offsets], np.r_[spread[0] / 10, 0, offsets])
    bounds = [(0, None)] * 2 + [(None, None)] * len(offsets)
    best = min((scipy.optimize.minimize(loss, x, bounds=bounds) for x in starts), key=lambda fit: fit.fun).x
    return best[:2] / spread, best[2:]


def _check_compatible(members: Sequence[PBN], classifier: Recognizer | None, classes: list[str]) -> None:
    if repeated := [name for name, count in Counter(classes).items() if count > 1]:
        raise InputError(f"Each class needs one member of a bank, and {repeated} have several.")
    if classifier is not None and set(classifier.classes) != set(classes):
        raise InputError(
            f"The classifier knows {list(classifier.classes)}, but the bank's classes are {classes}."
        )
    shapes = {model.example_shape for model in (*members, classifier) if model is not None}
    if len(shapes) > 1:
        raise InputError(f"The models take inputs of different shapes: {sorted(shapes)}.")
