"""Cumulants, saddle-point densities and gradients that were computed at 40 digits."""

import json
from pathlib import Path

VALUES = json.loads(Path(__file__).with_name("pbn_values.json").read_text())
PRECISIONS = [("float64", 1e-6), ("float32", 2e-3)]
