"""Adam and Adagrad through TensorFlow's fused kernels, and a moving average of the weights."""

from typing import Any

import tensorflow as tf

from tfsumm.config import OptimizerOptions
from tfsumm.model import offsets

_BETA1, _BETA2 = 0.9, 0.99


class Optimizer:
    """Make it under the strategy's scope. Its state starts afresh in each phase."""

    def __init__(self, variables: dict[str, tf.Variable], options: OptimizerOptions) -> None:
        self._variables, self._options = variables, options
        adam = options.optimizer == "adam"
        starts = {"first": 0.0, "second": 0.0} if adam else {"squares": options.adagrad_init_acc}
        self._slots = {
            name: {
                slot: tf.Variable(tf.fill(v.shape, x), trainable=False)
                for slot, x in starts.items()
            }
            for name, v in variables.items()
        }
        self.averages: dict[str, tf.Variable] = {}
        if options.average_decay:
            for name, variable in variables.items():
                average = tf.Variable(variable.read_value(), trainable=False)
                self.averages[name] = self._slots[name]["average"] = average

    def named_variables(self) -> dict[str, tf.Variable]:
        return {
            f"{slot}:{name}": variable
            for name, slots in self._slots.items()
            for slot, variable in slots.items()
        }

    def apply(
        self, strategy: tf.distribute.Strategy, gradients: dict[str, Any], rate: Any, step: Any
    ) -> None:
        """Updates every replica's copy, across replicas. `gradients` are summed and clipped."""
        for name, variable in self._variables.items():
            arguments = (name, self._slots[name], gradients[name], rate, step)
            strategy.extended.update(variable, self._update, args=arguments, group=False)

    def _update(
        self, variable: Any, name: str, slots: dict[str, Any], gradient: Any, rate: Any, step: Any
    ) -> None:
        options, count = self._options, tf.cast(step + 1, tf.float32)
        if offsets.PREFIX + name in self._variables:
            rate *= options.shared_lr_scale
        if name.startswith("style/"):
            rate *= options.style_lr_scale
        elif options.weight_decay and variable.shape.rank > 1:
            variable.assign(variable * (1 - rate * options.weight_decay))
        if options.optimizer == "adam":
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=slots["first"].handle,
                v=slots["second"].handle,
                beta1_power=_BETA1**count,
                beta2_power=_BETA2**count,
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
        if options.average_decay:
            # A short memory at first, or the starting weights would linger.
            decay = tf.minimum(options.average_decay, count / (count + 9))
            slots["average"].assign_add((1 - decay) * (variable - slots["average"]))
