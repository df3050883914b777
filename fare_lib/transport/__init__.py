"""The arithmetic of LEACE and of transport, on arrays. ``fare_lib.erasing`` checks users' input.

What a function here learns is a dict of arrays. Its keys are those of an eraser's file, so
changing one needs a new version of that format.
"""

from fare_lib.transport.leace import apply_leace, fit_leace
from fare_lib.transport.moments import apply_transport, fit_transport, least_movement
from fare_lib.transport.rounds import apply_rounds, fit_rounds

__all__ = [
    "apply_leace", "apply_rounds", "apply_transport", "fit_leace", "fit_rounds", "fit_transport",
    "least_movement",
]  # fmt: skip
