"""What the erasers share: scikit-learn's interface, their attributes, and their file."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from fare_lib.files import load_tree, save_tree
from fare_lib.tables import attributes as inputs
from fare_lib.tables.attributes import MAX_ATTRIBUTES, Column
from fare_lib.tables.typed import check_order


class Eraser(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer whose ``fit`` takes ``sensitive``. It learns arrays and plain values."""

    __metadata_request__fit = {"sensitive": True}

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write one versioned safetensors file, which :func:`~fare_lib.load_eraser` opens."""
        tree, path = self.to_tree(), Path(path).expanduser()
        if path.exists() and not overwrite:
            raise FileExistsError(f"{path} exists; choose another name, or pass overwrite=True")
        save_tree(path, "eraser", tree)

    def to_tree(self) -> dict[str, Any]:
        check_is_fitted(self)
        learnt = {name: value for name, value in vars(self).items() if name.endswith("_")}
        settings = self.get_params()
        if isinstance(settings.get("random_state"), np.random.RandomState):
            settings["random_state"] = None
        return _packed({"kind": type(self).__name__, "settings": settings, "learnt": learnt})

    @staticmethod
    def from_tree(tree: dict[str, Any]) -> Any:
        kinds = {kind.__name__: kind for kind in reversed(Eraser.__subclasses__())}
        eraser = kinds[tree["kind"]](**tree["settings"])
        vars(eraser).update(_unpacked(tree["learnt"]))
        if hasattr(eraser, "feature_names_in_"):
            eraser.feature_names_in_ = np.array(eraser.feature_names_in_, dtype=object)
        return eraser

    @property
    def _n_features_out(self) -> int:
        return self.n_features_out_


def load_eraser(path: str | Path) -> Any:
    """Open what an eraser's ``save`` wrote. No pickle is read."""
    path = Path(path).expanduser()
    tree = load_tree(path, "eraser")
    try:
        return Eraser.from_tree(tree)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def read_attributes(sensitive: Any, rows: int, **others: Any) -> list[Column]:
    """Type and code ``sensitive``, and check that its rows are in the ``others``' order."""
    if sensitive is None:
        raise ValueError(
            "fit needs the protected attributes, as in fit(X, sensitive=z). In a Pipeline, pass "
            "STEP__sensitive=z, or turn on scikit-learn's metadata routing"
        )
    check_order(**others, sensitive=sensitive)
    table = inputs.as_columns("sensitive", sensitive, rows, most=MAX_ATTRIBUTES)
    table = inputs.with_numbers(table, None)
    for name, blanks in table.isna().sum().items():
        if blanks:
            raise ValueError(f"column {name!r} is blank in {blanks:,} rows; leave those out")
    # Every value may differ, as an identifier's does. Here such numbers are still amounts.
    amounts = {
        n: "continuous" for n, c in table.select_dtypes("number").items() if c.nunique() > 20
    }
    return inputs.as_attributes(table, amounts)[0]


def unit_columns(column: Column) -> np.ndarray:
    """Return an attribute or a label as centred ``(n, k)`` numbers whose variances add up to 1."""
    count = len(column.categories or ())
    values = np.eye(count)[column.values, int(count == 2) :] if count else column.values[:, None]
    return (values - values.mean(0)) / np.sqrt(values.var(0).sum() or 1)


def _packed(node: Any) -> Any:
    if isinstance(node, np.ndarray | np.generic):
        is_plain = node.dtype == object or not node.ndim
        return node.tolist() if is_plain else torch.from_numpy(np.ascontiguousarray(node))
    if isinstance(node, dict):
        return {key: _packed(value) for key, value in node.items()}
    return list(map(_packed, node)) if isinstance(node, list | tuple) else node


def _unpacked(node: Any) -> Any:
    if isinstance(node, torch.Tensor):
        return node.numpy()
    if isinstance(node, dict):
        return {key: _unpacked(value) for key, value in node.items()}
    return list(map(_unpacked, node)) if isinstance(node, list) else node
