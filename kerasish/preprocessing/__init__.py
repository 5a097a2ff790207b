"""`keras.preprocessing`: Keras 2's helpers for images, sequences and text."""

from typing import TYPE_CHECKING

from kerasish.lazy import load_on_first_use

if TYPE_CHECKING:
    from kerasish.preprocessing import image, sequence, text
    from kerasish.utils import (
        image_dataset_from_directory,
        text_dataset_from_directory,
        timeseries_dataset_from_array,
    )

    __all__ = dir()
else:
    __getattr__, __dir__, __all__ = load_on_first_use(__name__, __file__)
