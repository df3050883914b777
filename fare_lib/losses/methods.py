"""The named methods: a weighting each, with the way that its source counts negatives."""

import inspect
from dataclasses import fields, replace
from typing import Any, NamedTuple

from fare_lib import weightings
from fare_lib.checks import check_choice, check_flag
from fare_lib.losses.anchors import AS_PRINTED, Counting
from fare_lib.losses.criterion import ContrastiveLoss
from fare_lib.weightings import Sparsity


class Method(NamedTuple):
    """A weighting, how it counts negatives, whether it hashes, and the forms that flags choose."""

    weighting: type[weightings.Weighting]
    counting: Counting = Counting()
    sparse: bool = False
    forms: dict[str, "Method"] = {}


_KDE_FORMS = {
    "sparse": Method(weightings.Distance, sparse=True),
    "multi_head": Method(weightings.MultiHeadDistance),
    "missing": Method(weightings.PartialDistance),
}
_ADAPTIVE_FORMS = {"sparse": Method(weightings.AdaptiveDistance, sparse=True)}
TABLE = {
    "infonce": Method(weightings.Uniform),
    "fair-infonce": Method(weightings.SameGroup),
    "cclk": Method(weightings.KernelRidge),
    "fare": Method(weightings.DotProduct, AS_PRINTED),
    "sparse-fare": Method(weightings.DotProduct, AS_PRINTED, sparse=True),
    "kde-fare": Method(weightings.Distance, forms=_KDE_FORMS),
    "adaptive-fare": Method(weightings.AdaptiveDistance, forms=_ADAPTIVE_FORMS),
}
METHODS = tuple(TABLE)
#: The control, which takes a method's place in a run or a fit.
UNTRAINED = "untrained"


def _names(options: type) -> list[str]:
    return [option.name for option in fields(options)]


def _take(options: dict[str, Any], names: list[str]) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}


def make_loss(
    name: str, attribute_dim: int = 1, *, temperature: float = 0.1, **options: Any
) -> ContrastiveLoss:
    """Build a criterion by name.

    Args:
        name: ``infonce``, ``fair-infonce``, ``cclk``, ``fare``, ``sparse-fare``, ``kde-fare``
            or ``adaptive-fare``, which is for an attribute of many columns.
        attribute_dim: The number of columns in z.
        temperature: The temperature of the embeddings' cosine similarity.
        options: Any argument of the method's weighting, and any field of :class:`Counting`.
            ``sparse-fare`` takes the fields of :class:`~fare_lib.weightings.Sparsity`, and so
            do the last two with ``sparse=True``. ``kde-fare`` also takes ``multi_head=True``,
            or ``missing=True`` to read NaN in z as unknown.

    ``fare``, ``sparse-fare`` and ``cclk`` with ``variant="printed"`` count negatives as the FARE
    paper prints it; the others count as SimCLR and CCLK's code do. The first two have
    parameters, so give ``criterion.parameters()`` to your optimiser.

    >>> import torch
    >>> x, y = torch.randn(2, 32, 16, requires_grad=True)
    >>> colours = 255 * torch.rand(32, 3)
    >>> criterion = make_loss("kde-fare", attribute_dim=3, temperature=0.1)
    >>> criterion(x, y, colours).backward()
    >>> criterion.weights(colours).shape
    torch.Size([32, 32])
    """
    check_choice("method", name, METHODS)
    flags = _take(options, list(TABLE[name].forms))
    for flag, value in flags.items():
        check_flag(flag, value)
    if len(chosen := [flag for flag in flags if flags[flag]]) > 1:
        raise ValueError(f"{chosen[1]} cannot be combined with {chosen[0]}")
    weighting, counting, sparse, _ = TABLE[name].forms[chosen[0]] if chosen else TABLE[name]
    counting = AS_PRINTED if options.get("variant") == "printed" else counting
    counting = replace(counting, **_take(options, _names(Counting)))

    own = {"temperature", *inspect.signature(weighting).parameters} - {"attribute_dim", "sparsity"}
    valid = [*sorted(own), *TABLE[name].forms, *_names(Sparsity) * sparse, *_names(Counting)]
    for option in options:
        check_choice(f"option of {name}", option, valid)
    if options.get("tiled") is not None:
        check_flag("tiled", options["tiled"])
    if sparse:
        options["sparsity"] = Sparsity(**_take(options, _names(Sparsity)))
    return ContrastiveLoss(
        weighting(attribute_dim, **options), temperature=temperature, counting=counting
    )
