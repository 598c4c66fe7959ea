"""Ordinary classifiers: the judge of generated digits, and the networks a PBN is compared with."""

from zoo.classifier.model import Classifier

__all__ = ["Classifier"]
