"""Random changes to training data, keyed by row so that a step can be repeated exactly."""

import keras

from zoo.augment.base import Augmenter
from zoo.augment.digits import DigitAugmenter
from zoo.augment.speech import SpeechAugmenter
from zoo.data.log_mel import LogMel
from zoo.data.pixels import Pixels


def for_preprocessor(preprocessor: keras.Layer | None) -> Augmenter:
    if isinstance(preprocessor, LogMel):
        return SpeechAugmenter()
    return DigitAugmenter() if isinstance(preprocessor, Pixels) else Augmenter()
