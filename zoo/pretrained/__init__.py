"""Pretrained weights, each beside its card."""
