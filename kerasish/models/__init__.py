"""Models: layers that can be trained."""

from kerasish.models.model import Functional, Model
from kerasish.models.sequential import Sequential
