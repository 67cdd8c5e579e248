"""Stand-ins for the traced parts of training, so that its policy is tested with no tracing."""

import numpy as np


class FakeTrainer:
    """Its one weight counts the steps taken. `on_step` may return measures of its own."""

    def __init__(self, on_step=lambda step: None):
        self.taken, self._count, self._on_step = [], 0.0, on_step

    def take_step(self, step, stop):
        self.taken.append(step)
        self._count += 1
        measures = {"loss": 1.0, "gradient_norm": 1.0, "waited": 0.0, "stop": float(stop)}
        return measures | (self._on_step(step) or {})

    def weights(self):
        return {"count": np.float32([self._count])}

    def state(self):
        return self.weights()

    def restore(self, state):
        self._count = float(state["count"][0])


def scripted(**scores):
    """A validator that gives each role its scores in turn, and then the last one for ever."""
    remaining = {role: list(values) for role, values in scores.items()}

    def validate(weights, step):
        now = {role: v.pop(0) if len(v) > 1 else v[0] for role, v in remaining.items()}
        return {
            role: dict.fromkeys(("rouge1", "rouge2", "rougeLsum", "length_ratio"), score)
            | {"loss": score}
            for role, score in now.items()
        }

    return validate
