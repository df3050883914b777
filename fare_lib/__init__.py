"""Contrastive losses for representations that do not carry a protected attribute."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

__version__ = "0.2.0"

# Each name is imported on first use, because torch alone takes seconds to load.
_HOMES = {
    "weightings": "Weighting effective_negatives",
    "losses": "METHODS AnchorLosses ContrastiveLoss Counting cclk_score fare_loss gather_rows "
    "kept_variance kernel_leak_penalty leak_penalty make_loss sparse_fare_loss FairLoss",
    "models": "Encoder load_encoder save_encoder",
    "scoring": "equalized_odds",
    "erasing": "CellEraser LinearEraser ScoreEraser TransportEraser load_eraser",
    "auditing": "audit certify",
    "fitting": "fit load_fitted",
    "studies": "compare",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
__all__ = sorted(_HOME_OF)

if TYPE_CHECKING:
    from fare_lib.auditing import *  # noqa: F403
    from fare_lib.erasing import *  # noqa: F403
    from fare_lib.fitting import *  # noqa: F403
    from fare_lib.losses import *  # noqa: F403
    from fare_lib.models import *  # noqa: F403
    from fare_lib.scoring import *  # noqa: F403
    from fare_lib.studies import *  # noqa: F403
    from fare_lib.weightings import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name in _HOME_OF:
            return getattr(import_module(f"fare_lib.{_HOME_OF[name]}"), name)
        if name.isidentifier() and name[0] != "_" and find_spec(f"fare_lib.{name}"):
            return import_module(f"fare_lib.{name}")
        raise AttributeError(f"module 'fare_lib' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
