"""Shows a phase to Keras callbacks. To them, an epoch lasts from one validation to the next."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras


class Callbacks:
    def __init__(self, callbacks: Sequence[Any], network: Any, phase: str, steps: int) -> None:
        self._network, self._validations = network, 0
        network.stop_training = False
        self._all = keras.callbacks.CallbackList(
            list(callbacks), model=network, phase=phase, steps=steps, epochs=1, verbose=0
        )

    @property
    def want_to_stop(self) -> bool:
        return bool(self._network.stop_training)

    @contextlib.contextmanager
    def training(self) -> Iterator[None]:
        self._all.on_train_begin()
        yield
        self._all.on_train_end()

    def before_step(self, step: int) -> None:
        self._all.on_train_batch_begin(step)

    def after_step(self, step: int, measures: Mapping[str, float]) -> None:
        self._all.on_train_batch_end(step, dict(measures))

    def after_validation(self, step: int, measures: Mapping[str, Mapping[str, float]]) -> None:
        logs = {
            f"val_{k}/{role}": v
            for role, role_measures in measures.items()
            for k, v in role_measures.items()
        }
        self._all.on_test_begin()
        self._all.on_test_end(logs | {"step": step})
        self._all.on_epoch_begin(self._validations)
        self._all.on_epoch_end(self._validations, logs | {"step": step})
        self._validations += 1
