"""Reads TF-Serving's batching file."""

from dataclasses import dataclass, fields
from pathlib import Path

from google.protobuf import wrappers_pb2 as wrappers

from tfsumm.errors import UserError
from tfsumm.serving.config_files import read_message

# The fields of BatchingParameters in TF-Serving's session_bundle_config.proto.
_WRAPPED = {
    "max_batch_size": wrappers.Int64Value,
    "batch_timeout_micros": wrappers.Int64Value,
    "max_enqueued_batches": wrappers.Int64Value,
    "num_batch_threads": wrappers.Int64Value,
    "thread_pool_name": wrappers.StringValue,
    "enable_large_batch_splitting": wrappers.BoolValue,
    "max_execution_batch_size": wrappers.Int64Value,
}
_PLAIN = {
    "allowed_batch_sizes": {"type": "TYPE_INT64", "label": "LABEL_REPEATED"},
    "pad_variable_length_inputs": {"type": "TYPE_BOOL"},
}


@dataclass(frozen=True)
class BatchingParameters:
    """The fields that the embedded server acts on."""

    max_batch_size: int = 32
    batch_timeout_micros: int = 2000
    max_enqueued_batches: int = 32


def read_batching_parameters(path: str | Path) -> BatchingParameters:
    kinds = {name: {"type_name": f".{k.DESCRIPTOR.full_name}"} for name, k in _WRAPPED.items()}
    message = read_message(path, {"BatchingParameters": kinds | _PLAIN})
    names = [field.name for field in fields(BatchingParameters) if message.HasField(field.name)]
    parameters = BatchingParameters(**{name: getattr(message, name).value for name in names})
    if min(parameters.max_batch_size, parameters.max_enqueued_batches) < 1:
        raise UserError(f"{path}: max_batch_size and max_enqueued_batches must be at least 1")
    return parameters
