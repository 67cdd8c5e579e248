"""Where a GPU would hold a graph's tensors, from the kernels that TensorFlow registers for one."""

import functools

import tensorflow as tf
from tensorflow.python.framework import kernels


@functools.cache
def gpu_kernels(op_type):
    registered = kernels.get_registered_kernels_for_op(op_type).kernel
    return [k for device in ("GPU", "DEFAULT") for k in registered if k.device_type == device]


def _kernel(op):
    def allows(constraint):
        attr = op.node_def.attr[constraint.name]
        return set(attr.list.type or [attr.type]) <= set(constraint.allowed_values.list.type)

    return next((k for k in gpu_kernels(op.type) if all(map(allows, k.constraint))), None)


def _on_host(op, arguments, tensors):
    """For each of an op's inputs or outputs."""
    if op.type in ("Placeholder", "StatelessWhile", "While"):
        return [tensor.dtype == tf.int32 for tensor in tensors]
    if not (kernel := _kernel(op)):
        return [True] * len(tensors)
    names = []
    for argument in arguments:
        count = op.get_attr(argument.number_attr) if argument.number_attr else 1
        if argument.type_list_attr:
            count = len(op.get_attr(argument.type_list_attr))
        names += [argument.name] * count
    return [name in kernel.host_memory_arg for name in names]


def copies_to_host(graph):
    """The tensors that an op of `graph` must wait for, as they come back from the GPU."""
    on_host, copied = {}, {}
    for op in graph.get_operations():
        for tensor, wanted in zip(
            op.inputs, _on_host(op, op.op_def.input_arg, op.inputs), strict=True
        ):
            if wanted and not on_host[tensor.name] and tensor.dtype != tf.resource:
                copied[tensor.name] = op.name
        places = _on_host(op, op.op_def.output_arg, op.outputs)
        on_host |= {tensor.name: place for tensor, place in zip(op.outputs, places, strict=True)}
        if op.type == "Where":  # it reads its own count back
            copied[op.name] = op.name
    return copied


def loop_bodies(graph):
    for op in graph.get_operations():
        if op.type in ("StatelessWhile", "While"):
            yield op._body_graph
            yield from loop_bodies(op._body_graph)
