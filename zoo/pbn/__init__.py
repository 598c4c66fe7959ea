"""The projected belief network. docs/pbn.md derives its maths."""

from zoo.pbn.autoregressive import Autoregressive
from zoo.pbn.bank import Bank
from zoo.pbn.layers import Conv, Dense, SaddlePoint
from zoo.pbn.mixture_model import MixturePBN
from zoo.pbn.model import PBN
from zoo.pbn.output_prior import OutputPrior
from zoo.pbn.saddle import log_density

__all__ = [
    "PBN",
    "Autoregressive",
    "Bank",
    "Conv",
    "Dense",
    "MixturePBN",
    "OutputPrior",
    "SaddlePoint",
    "log_density",
]
