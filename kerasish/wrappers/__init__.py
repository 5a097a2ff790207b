"""`keras.wrappers`: models as scikit-learn estimators. They need the extra `sklearn`."""

from typing import TYPE_CHECKING

from kerasish.lazy import load_on_first_use

if TYPE_CHECKING:
    from kerasish.wrappers.estimators import SKLearnClassifier, SKLearnRegressor, SKLearnTransformer

    __all__ = dir()
else:
    __getattr__, __dir__, __all__ = load_on_first_use(__name__, __file__)
