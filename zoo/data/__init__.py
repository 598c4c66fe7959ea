"""Readers for each kind of source, and the layers that turn decoded files into model input."""
