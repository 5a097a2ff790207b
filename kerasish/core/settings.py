"""Process-wide defaults. `kerasish.config` is their public face; traces are guarded on them."""

import os

EXECUTORS = ("native", "reference", "xla")
HOST = ("cpu:0",)


class Settings:
    """The default float type, fuzz factor, image layout, executor and number of threads."""

    def __init__(self) -> None:
        self.floatx = "float32"
        self.dtype_policy: str | None = None
        self.epsilon = 1e-7
        self.image_data_format = "channels_last"
        self.shows_bars = True
        # For debugging: limits on every `fit`, `evaluate` and `predict`.
        self.max_epochs = int(os.environ.get("KERAS_MAX_EPOCHS") or 0) or None
        self.max_steps_per_epoch = int(os.environ.get("KERAS_MAX_STEPS_PER_EPOCH") or 0) or None
        # Zero leaves it to the environment. It is read once, before the first kernel is made.
        self.threads = 0
        self.devices: tuple[str, ...] = (os.environ.get("KERASISH_DEVICE") or HOST[0],)
        # This process's number in a job of several. Only the first writes logs and checkpoints.
        self.process = 0
        # Whether a GPU may round the operands of float32 products to 11 bits.
        self.tensor_float_32 = False
        # Whether a GPU must add in a fixed order, as the CPU always does.
        self.is_deterministic = False
        # The executor for the CPU. Any other device has XLA.
        self.choose_executor(os.environ.get("KERASISH_EXECUTOR") or "native")

    def choose_executor(self, name: str) -> None:
        if name not in EXECUTORS:
            raise ValueError(f"Received the executor {name!r}, but expected one of {EXECUTORS}.")
        self.executor = name


settings = Settings()
