"""What lets a finished fit stand in a scikit-learn pipeline, as a step that learns no more."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags, TargetTags, TransformerTags


class FittedStep(TransformerMixin, ABC):
    """A transformer whose ``fit`` changes nothing, so that its outcome still holds."""

    @abstractmethod
    def transform(self, X: Any) -> Any:
        """Encode a table, or embeddings."""

    @abstractmethod
    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the output's columns."""

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Do nothing."""
        return self

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_tags__(self) -> Tags:
        return Tags(None, TargetTags(required=False), TransformerTags(), requires_fit=False)
