"""The separation engine: arrays in, arrays out."""

from rtbss.array import MicArray
from rtbss.errors import InputError
from rtbss.layout import Array, built_in
from rtbss.results import Hop, Memory, State, Talker
from rtbss.settings import Seat, Settings
lazy from rtbss.separator import Output, Separator  # numba, for programs that separate
lazy from rtbss.whole.api import Result, separate
lazy from rtbss.whole.timeline import Turn

__all__ = [
    "Array",
    "Hop",
    "InputError",
    "Memory",
    "MicArray",
    "Output",
    "Result",
    "Seat",
    "Separator",
    "Settings",
    "State",
    "Talker",
    "Turn",
    "built_in",
    "separate",
]
