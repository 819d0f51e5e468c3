"""The grades of the evidence that a related search is fit to show."""

from enum import IntEnum


class Evidence(IntEnum):
    """How well it is shown that a candidate is on topic, or is a whole phrase."""

    NONE = 0
    FAINT = 1
    WEAK = 2
    STRONG = 3
