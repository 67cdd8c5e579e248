"""Defines the errors that a caller can act on."""


class UserError(ValueError):
    """A mistake in options or input. The message is one line that names the cause."""


class TrainingError(RuntimeError):
    """Training cannot go on. The run folder still holds its last good checkpoint."""


class RewardError(TrainingError):
    """A researcher's reward has failed, before its step changed any weight."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped training, after a checkpoint was saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


class ServerError(RuntimeError):
    """A request failed. `code` is the name of its gRPC status, such as "NOT_FOUND"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
