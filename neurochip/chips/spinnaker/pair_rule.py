"""The earlier home of the history's length."""

from neurochip.chips.spinnaker.history import HISTORY

__all__ = ["HISTORY"]
