"""`keras.experimental`: where Keras 2 first had some schedules."""

from kerasish.optimizers.schedules import CosineDecay, CosineDecayRestarts

__all__ = ["CosineDecay", "CosineDecayRestarts"]
