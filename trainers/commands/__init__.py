"""The commands other than training, one to a module."""
