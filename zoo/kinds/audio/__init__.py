"""Sound, as log-mel spectrograms."""

from zoo.kinds.audio.log_mel import LogMel

__all__ = ["LogMel"]
