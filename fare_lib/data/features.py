"""Faces as a frozen pretrained backbone sees them: cached once, so that training takes seconds."""

import hashlib
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fare_lib.checks import check_choice
from fare_lib.data.cache import cached_array
from fare_lib.data.celeba import Faces
from fare_lib.data.rows import Rows, short_hash
from fare_lib.devices import send, training_device
from fare_lib.numerics import seeded
from fare_lib.pretrained import PRETRAINED, extract


@dataclass(frozen=True)
class Features(Rows):
    """Vectors with a few cached views each.

    Attributes:
        cached: ``(n, views, d)``. View 0 is the unaugmented one.
        z: ``(n, k)`` protected attributes.
        y: ``(n,)`` targets.
    """

    cached: Tensor
    z: Tensor
    y: Tensor
    per_row = ("cached", "z", "y")

    def inputs(self, index: Tensor | slice) -> Tensor:
        """Return the unaugmented ``(b, d)`` rows."""
        return self.cached[index, 0]

    def views(self, index: Tensor, generator: torch.Generator) -> Tensor:
        """Return ``(2b, d)``: two different cached views of each row."""
        chosen = torch.rand(self.cached.shape[1], len(index), generator=generator).argsort(0)[:2]
        return self.cached[index.repeat(2), send(chosen.flatten(), index.device)]

    def fingerprint(self) -> str:
        """Return a short hash of the labels. The vectors' last digits depend on the hardware."""
        return short_hash(self.z, self.y)


def frozen_features(
    faces: Faces, backbone: str, *, pairs: int = 0, accelerator: str = "auto"
) -> Features:
    """Pass each face through a backbone, with ``pairs`` pairs of views, and cache the result."""
    check_choice("pretrained backbone", backbone, PRETRAINED)
    device = training_device(accelerator)

    def make_rows(rows: slice) -> np.ndarray:
        block = faces.subset(rows).to(device)
        index = torch.arange(len(block), device=device)
        views = [block.views(index, seeded(rows.start, pair)) for pair in range(pairs)]
        images = torch.cat([block.inputs(index), *views])
        features = extract(backbone, images).cpu()
        return features.unflatten(0, (-1, len(index))).transpose(0, 1).numpy()

    source = faces.cache.name, faces.rows.tolist(), pairs and (faces.crop, faces.distortion, pairs)
    name = f"{backbone}-float32-{hashlib.sha256(repr(source).encode()).hexdigest()[:16]}"
    shape = (len(faces), 1 + 2 * pairs, PRETRAINED[backbone])
    path = cached_array(name, shape, np.float16, make_rows, progress=f"{backbone} features")
    return Features(torch.from_numpy(np.load(path)).float(), faces.z, faces.y)
