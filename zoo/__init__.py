"""D2GAN and the projected belief network, as Keras models.

Importing this package registers every class that a saved model can hold.
"""

from zoo import metrics, pbn
from zoo.classifier import Classifier
from zoo.core.errors import InputError
from zoo.d2gan import D2GAN, GAN, UnrolledGAN
from zoo.pbn import PBN, Bank
from zoo.recognition.spotting import Spotter, spot
from zoo.storage import load

__all__ = [
    "D2GAN",
    "GAN",
    "PBN",
    "Bank",
    "Classifier",
    "InputError",
    "Spotter",
    "UnrolledGAN",
    "load",
    "metrics",
    "pbn",
    "spot",
]
