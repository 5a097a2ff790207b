"""Models: layers that can be trained."""

from typing import TYPE_CHECKING

from kerasish.lazy import load_on_first_use

if TYPE_CHECKING:
    from kerasish.models.cloning import clone_model
    from kerasish.models.function import Function, Operation
    from kerasish.models.model import Functional, Model
    from kerasish.models.sequential import Sequential
    from kerasish.saving.files import load_model, model_from_json, save_model

    __all__ = dir()
else:
    __getattr__, __dir__, __all__ = load_on_first_use(__name__, __file__)
