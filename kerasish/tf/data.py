"""`tf.data`: TensorFlow's names for the pipelines of `kerasish.data`."""

from collections.abc import Callable
from enum import Enum
from typing import Any, NoReturn

from kerasish.data.dataset import Dataset
from kerasish.data.mapping import AUTOTUNE
from kerasish.data.options import Options
from kerasish.data.pipeline import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, DatasetSpec
from kerasish.data.pipeline import DatasetIterator as Iterator
from kerasish.data.text import CsvDataset, TextLineDataset, make_csv_dataset
from kerasish.lazy import namespace

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "Dataset",
    "DatasetSpec",
    "Iterator",
    "Options",
    "TFRecordDataset",
    "TextLineDataset",
    "experimental",
]


def TFRecordDataset(*args: Any, **kwargs: Any) -> NoReturn:
    """Not supported."""
    raise NotImplementedError(
        "TFRecord files are not supported. Keep the data in NumPy, CSV or image files, and read "
        "it with `Dataset.from_tensor_slices`, `make_csv_dataset` or `Dataset.from_generator`."
    )


def _for_apply(method: Callable[..., Dataset]) -> Callable[..., Callable[[Dataset], Dataset]]:
    """The older spelling of a method, whose result is passed to `Dataset.apply`."""

    def later(*args: Any, **kwargs: Any) -> Callable[[Dataset], Dataset]:
        """The `Dataset` method of this name, as a function to pass to `Dataset.apply`."""
        return lambda dataset: method(dataset, *args, **kwargs)

    return later


@namespace
class experimental:
    """CSV files, and older spellings of the methods of `Dataset`."""

    AUTOTUNE = AUTOTUNE
    INFINITE_CARDINALITY = INFINITE_CARDINALITY
    UNKNOWN_CARDINALITY = UNKNOWN_CARDINALITY
    AutoShardPolicy = Enum("AutoShardPolicy", "OFF AUTO FILE DATA HINT", start=-1)
    AutoShardPolicy.__doc__ = "Choices for `Options`, which change nothing."
    Counter = staticmethod(Dataset.counter)
    CsvDataset = CsvDataset
    cardinality = staticmethod(Dataset.cardinality)
    get_single_element = staticmethod(Dataset.get_single_element)
    make_csv_dataset = staticmethod(make_csv_dataset)
    sample_from_datasets = staticmethod(Dataset.sample_from_datasets)
    bucket_by_sequence_length = staticmethod(_for_apply(Dataset.bucket_by_sequence_length))
    ignore_errors = staticmethod(_for_apply(Dataset.ignore_errors))
    scan = staticmethod(_for_apply(Dataset.scan))
    take_while = staticmethod(_for_apply(Dataset.take_while))
    unbatch = staticmethod(_for_apply(Dataset.unbatch))
    unique = staticmethod(_for_apply(Dataset.unique))
