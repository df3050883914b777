"""What the erasers share: scikit-learn's interface, their attributes, and their file."""

from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fare_lib.files import free_path, save_tree
from fare_lib.tables.attributes import Sensitive, read_sensitive
from fare_lib.tables.typed import check_order
from fare_lib.transport.tensors import as_tensor, map_leaves


class Eraser(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer whose ``fit`` takes ``sensitive``, and sets the last two of these.

    Attributes:
        method: Its name in a stored file, and in ``fit(method=...)``.
        in_brief: A sentence that explains it in the report of :func:`~fare_lib.fit`.
        reads_tables: Whether it takes a table's own columns, and not numbers.
        needs_label: Whether :func:`~fare_lib.fit` can try it only with ``keep``.
        learnt_: A dict of arrays and plain values, which the file holds under the same keys.
        n_features_out_: The output's width.
    """

    method: ClassVar[str]
    in_brief: ClassVar[str]
    reads_tables: ClassVar[bool] = False
    needs_label: ClassVar[bool] = False
    __metadata_request__fit = {"sensitive": True}

    @classmethod
    def candidates(cls, width: int, leak: float, seed: int, *, few: bool) -> list[Self]:
        """Return the settings that :func:`~fare_lib.fit` tries, for this width and target."""
        return [cls()]

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write one versioned safetensors file, which :func:`~fare_lib.load_eraser` opens."""
        save_tree(free_path(path, overwrite=overwrite), "eraser", self.to_tree())

    def to_tree(self) -> dict[str, Any]:
        """Return all that a file must hold to rebuild this eraser."""
        from fare_lib.erasing.erasers import ERASERS  # which imports this module

        check_is_fitted(self)
        kind = ERASERS.get(getattr(self, "method", ""))
        if kind is None or type(self).transform is not kind.transform:
            raise ValueError(
                f"{type(self).__name__} cannot be saved: a file holds no code, so it would not "
                "open with this transform. Save one of the library's own erasers"
            )
        settings = {name: getattr(self, name, usual) for name, usual in kind().get_params().items()}
        if isinstance(settings.get("random_state"), np.random.RandomState):
            settings["random_state"] = None
        tree = {
            "method": self.method,
            "settings": settings,
            "inputs": self.n_features_in_,
            "columns": getattr(self, "feature_names_in_", None),
            "outputs": self.n_features_out_,
            "learnt": self.learnt_,
        }
        return map_leaves(as_tensor, tree)

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self:
        """Undo :meth:`to_tree`."""
        eraser = cls(**tree["settings"])
        eraser.n_features_in_, eraser.n_features_out_ = tree["inputs"], tree["outputs"]
        eraser.learnt_ = map_leaves(_as_array, tree["learnt"])
        if tree["columns"] is not None:
            eraser.feature_names_in_ = np.array(tree["columns"], dtype=object)
        return eraser

    @property
    def _n_features_out(self) -> int:
        return self.n_features_out_


def read_attributes(sensitive: Any, rows: int, *, person: Any = None, **others: Any) -> Sensitive:
    """Type an eraser's ``sensitive``, and check that its rows are in the ``others``' order."""
    if sensitive is None:
        raise ValueError(
            "fit needs the protected attributes, as in fit(X, sensitive=z). In a Pipeline, pass "
            "STEP__sensitive=z, or turn on scikit-learn's metadata routing"
        )
    check_order(**others, person=person, sensitive=sensitive)
    found = read_sensitive(sensitive, rows, person=person, drop_blank=True, amounts=True)
    if len(found.rows) < rows:
        given = "sensitive" if person is None else "sensitive or person"
        raise ValueError(f"{given} is blank in {rows - len(found.rows):,} rows; leave those out")
    for z in found.columns:
        if np.ptp(z.values) == 0:
            raise ValueError(f"column {z.name!r} has one value, so there is nothing to erase")
    return found


def _as_array(leaf: Any) -> Any:
    return leaf.numpy() if isinstance(leaf, torch.Tensor) else leaf
