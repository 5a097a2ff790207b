"""The methods that put a model in a file and take it out. The work is done in `kerasish.saving`."""

import json
import os
from typing import Any

from kerasish.serialization import deserialize, serialize

FilePath = str | os.PathLike[str]


class Storable:
    """Gives a model `save`, `save_weights`, `load_weights` and `to_json`."""

    def save(
        self: Any,
        filepath: FilePath,
        overwrite: bool = True,
        zipped: bool | None = None,
        **kwargs: Any,
    ) -> None:
        """Writes the whole model to a `.keras` or `.h5` file; see `saving.save_model`."""
        from kerasish import saving

        saving.save_model(self, filepath, overwrite, zipped, **kwargs)

    def save_weights(
        self: Any,
        filepath: FilePath,
        overwrite: bool = True,
        max_shard_size: Any = None,
        **kwargs: Any,
    ) -> None:
        """Writes the weights and the optimizer's state; see `saving.save_weights`."""
        from kerasish import saving

        saving.save_weights(self, filepath, overwrite, max_shard_size, **kwargs)

    def load_weights(
        self: Any, filepath: FilePath, skip_mismatch: bool = False, **kwargs: Any
    ) -> None:
        """Takes the weights from any file that holds them; see `saving.load_weights`."""
        from kerasish import saving

        saving.load_weights(self, filepath, skip_mismatch, **kwargs)

    def _saved_progress(self, filepath: FilePath) -> Any:
        from kerasish.saving.files import saved_progress

        return saved_progress(filepath)

    def to_json(self: Any, **kwargs: Any) -> str:
        """The architecture and the compile settings, for `model_from_json`. See `json.dumps`."""
        from kerasish.saving.configs import describe

        return json.dumps(describe(self, with_compile=True), **kwargs)

    def get_compile_config(self: Any) -> dict[str, Any]:
        """The arguments of `compile` as a config, which is empty if it has not been called."""
        if self._compiled_with is None:
            return {}
        names = "run_eagerly", "steps_per_execution"
        settings = {name: getattr(self, name) for name in names}
        # For Keras, `True` would ask for XLA even where that cannot compile the model.
        settings["jit_compile"] = self.jit_compile and "auto"
        if self.optimizer is not None and self._lacks_loss_scale(self.optimizer):
            settings["auto_scale_loss"] = False
        return serialize({"optimizer": self.optimizer, **self._compiled_with, **settings})

    def compile_from_config(self: Any, config: dict[str, Any]) -> None:
        """Calls `compile` with what `get_compile_config` gave."""
        self.compile(**deserialize(config))
