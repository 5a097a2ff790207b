"""Input pipelines: `tf.data`'s Dataset, which streams its elements in blocks."""

from typing import TYPE_CHECKING

from kerasish.lazy import load_on_first_use

if TYPE_CHECKING:
    from kerasish.data.dataset import Dataset
    from kerasish.data.text import CsvDataset, TextLineDataset, make_csv_dataset
else:
    __getattr__, __dir__, __all__ = load_on_first_use(__name__, __file__)
