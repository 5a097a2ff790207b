"""Keras's names for the functions of `kerasish.serialization`."""

from kerasish import serialization

CustomObjectScope = serialization.custom_object_scope
serialize_keras_object = serialization.serialize
deserialize_keras_object = serialization.deserialize
