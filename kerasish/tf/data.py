"""`tf.data`: TensorFlow's names for the pipelines of `kerasish.data`."""

from collections.abc import Callable
from enum import Enum
from types import SimpleNamespace
from typing import Any, NoReturn

from kerasish.data.dataset import Dataset
from kerasish.data.mapping import AUTOTUNE
from kerasish.data.options import Options
from kerasish.data.pipeline import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, DatasetSpec
from kerasish.data.pipeline import DatasetIterator as Iterator
from kerasish.data.text import CsvDataset, TextLineDataset, make_csv_dataset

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
    return lambda *args, **kwargs: lambda dataset: method(dataset, *args, **kwargs)


experimental = SimpleNamespace(
    AUTOTUNE=AUTOTUNE,
    INFINITE_CARDINALITY=INFINITE_CARDINALITY,
    UNKNOWN_CARDINALITY=UNKNOWN_CARDINALITY,
    AutoShardPolicy=Enum("AutoShardPolicy", "OFF AUTO FILE DATA HINT", start=-1),
    Counter=Dataset.counter,
    CsvDataset=CsvDataset,
    cardinality=Dataset.cardinality,
    get_single_element=Dataset.get_single_element,
    make_csv_dataset=make_csv_dataset,
    sample_from_datasets=Dataset.sample_from_datasets,
    **{
        name: _for_apply(getattr(Dataset, name))
        for name in ("bucket_by_sequence_length", "scan", "take_while", "unbatch", "unique")
    },
)
