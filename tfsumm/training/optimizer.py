"""Implements Adam and Adagrad through TensorFlow's fused kernels, and a moving average of the
weights.

Keras's optimizers take many small ops for each weight, and have one rate for all of them.
"""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import tensorflow as tf

from tfsumm.model import roles
from tfsumm.options.training import OptimizerOptions

_BETA1, _BETA2 = 0.9, 0.99


@dataclass(frozen=True)
class UpdateRule:
    """The optimizer's options that are fixed when a step is traced."""

    optimizer: str
    adagrad_init_acc: float
    weight_decay: float
    average_decay: float

    @classmethod
    def of(cls, options: OptimizerOptions) -> Self:
        return cls(*(getattr(options, field.name) for field in fields(cls)))


class Rates(NamedTuple):
    """A step's learning rates."""

    usual: tf.Tensor
    under_delta: tf.Tensor  # of a shared weight whose offset learns too
    style_vector: tf.Tensor


class Update(NamedTuple):
    """What the schedules decide for one update."""

    step: tf.Tensor  # int64
    rates: Rates
    max_grad_norm: tf.Tensor
    stop: tf.Tensor  # 1.0 on a worker that was told to stop; every worker gets the sum in its logs


class Optimizer:
    """The optimizer of the `train` command.

    Make it under the strategy's scope. Its state starts afresh in each phase.
    """

    def __init__(self, variables: dict[str, tf.Variable], rule: UpdateRule) -> None:
        self._variables, self._rule = variables, rule
        self._slots = {
            name: {
                slot: tf.Variable(value, trainable=False)
                for slot, value in self._starts(variable).items()
            }
            for name, variable in variables.items()
        }
        self.averages = {n: s["average"] for n, s in self._slots.items() if "average" in s}

    def _starts(self, variable: tf.Variable) -> dict[str, tf.Tensor]:
        rule, adam = self._rule, self._rule.optimizer == "adam"
        values = {"first": 0.0, "second": 0.0} if adam else {"squares": rule.adagrad_init_acc}
        starts = {slot: tf.fill(variable.shape, value) for slot, value in values.items()}
        return starts | ({"average": variable.read_value()} if rule.average_decay else {})

    def reset(self) -> None:
        for name, variable in self._variables.items():
            for slot, value in self._starts(variable).items():
                self._slots[name][slot].assign(value)

    def named_variables(self) -> dict[str, tf.Variable]:
        by_weight = self._slots.items()
        return {f"{slot}:{name}": v for name, slots in by_weight for slot, v in slots.items()}

    def apply(self, gradients: dict[str, Any], logs: dict[str, Any], update: Update) -> dict:
        """Sums `gradients` and `logs` over the replicas, clips, and updates this replica's copy.

        The sum comes before the clipping, or the update would depend on the number of devices.

        Returns:
          The summed logs, with `gradient_norm` and `stop`.
        """
        context, logs = (
            tf.distribute.get_replica_context(),
            logs | {"stop": tf.identity(update.stop)},
        )
        if context.num_replicas_in_sync > 1:
            gradients, logs = context.all_reduce("sum", (gradients, logs))
        norm = tf.linalg.global_norm(list(gradients.values()))
        shrink = update.max_grad_norm / tf.maximum(norm, update.max_grad_norm)
        rates, count = update.rates, tf.cast(update.step + 1, tf.float32)
        # A short memory at first, or the starting weights would linger.
        averaging = 1 - tf.minimum(self._rule.average_decay, count / (count + 9))
        schedule = (_BETA1**count, _BETA2**count, averaging)
        for name, variable in self._variables.items():
            rate = rates.under_delta if roles.DELTA + name in self._variables else rates.usual
            if roles.role_of(name) is roles.Role.STYLE_VECTOR:
                rate = rates.style_vector
            self._update(variable, self._slots[name], gradients[name] * shrink, rate, *schedule)
        return logs | {"gradient_norm": norm}

    def _update(
        self,
        variable: Any,
        slots: dict[str, Any],
        gradient: tf.Tensor,
        rate: tf.Tensor,
        beta1_power: tf.Tensor,
        beta2_power: tf.Tensor,
        averaging: tf.Tensor,
    ) -> None:
        if self._rule.weight_decay and variable.shape.rank > 1:
            variable.assign(variable * (1 - rate * self._rule.weight_decay))
        if self._rule.optimizer == "adam":
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=slots["first"].handle,
                v=slots["second"].handle,
                beta1_power=beta1_power,
                beta2_power=beta2_power,
                lr=rate,
                beta1=_BETA1,
                beta2=_BETA2,
                epsilon=1e-8,
                grad=gradient,
            )
        else:
            tf.raw_ops.ResourceApplyAdagrad(
                var=variable.handle, accum=slots["squares"].handle, lr=rate, grad=gradient
            )
        if self._rule.average_decay:
            slots["average"].assign_add(averaging * (variable - slots["average"]))
