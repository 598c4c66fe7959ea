"""Rebuilds the papers' tables and figures, and every figure in docs/results.md."""
