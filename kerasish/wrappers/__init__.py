"""`keras.wrappers`: models as scikit-learn estimators."""

try:
    import sklearn
except ImportError as error:
    raise ImportError('keras.wrappers needs `pip install "kerasish[sklearn]"`.') from error

from kerasish.wrappers.estimators import SKLearnClassifier, SKLearnRegressor, SKLearnTransformer
