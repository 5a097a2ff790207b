"""Objects that watch or steer `fit`, `evaluate` and `predict`."""

from typing import TYPE_CHECKING

from kerasish.lazy import load_on_first_use

if TYPE_CHECKING:
    from kerasish.callbacks.averages import SwapEMAWeights
    from kerasish.callbacks.backup import BackupAndRestore
    from kerasish.callbacks.base import Callback, CallbackList, LambdaCallback
    from kerasish.callbacks.checkpoint import ModelCheckpoint
    from kerasish.callbacks.csv_logger import CSVLogger
    from kerasish.callbacks.history import History
    from kerasish.callbacks.learning_rate import LearningRateScheduler, ReduceLROnPlateau
    from kerasish.callbacks.live_plot import LivePlot
    from kerasish.callbacks.progress import ProgbarLogger
    from kerasish.callbacks.remote import RemoteMonitor
    from kerasish.callbacks.stopping import EarlyStopping, TerminateOnNaN
    from kerasish.callbacks.tensorboard import TensorBoard

    __all__ = dir()
else:
    __getattr__, __dir__, __all__ = load_on_first_use(__name__, __file__)
