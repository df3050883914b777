"""The book's data sets. They live on the training device, and augment whole batches."""

from fare_lib.data.adult import load_adult
from fare_lib.data.celeba import Faces, load_celeba
from fare_lib.data.celeba_files import find_celeba
from fare_lib.data.colormnist import ColorMNIST, load_colormnist
from fare_lib.data.compas import load_compas
from fare_lib.data.distort import Distortion
from fare_lib.data.features import frozen_features
from fare_lib.data.mnist import load_mnist
from fare_lib.data.options import DataOptions
from fare_lib.data.partial import hide_attributes
from fare_lib.data.planted import LEAKS, NULLS, planted
from fare_lib.data.tabular import TableRows
from fare_lib.data.wide import widen_colours
from fare_lib.tables.coding import TableCoding
from fare_lib.views.crop import Crop

__all__ = [
    "LEAKS", "NULLS", "ColorMNIST", "Crop", "DataOptions", "Distortion", "Faces", "TableCoding",
    "TableRows", "find_celeba", "frozen_features", "hide_attributes", "load_adult", "load_celeba",
    "load_colormnist", "load_compas", "load_mnist", "planted", "widen_colours",
]  # fmt: skip
