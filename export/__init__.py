"""Turns a trained model into something that runs without this package."""

from export.litert import export_litert
from export.plain_keras import export_keras
from export.saved_model import export_saved_model

__all__ = ["export_keras", "export_litert", "export_saved_model"]
