"""Implements the server's gRPC API, on TF-Serving's official stubs."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import model_service_pb2_grpc, predict_pb2, prediction_service_pb2_grpc

from tfsumm.errors import ServerError
from tfsumm.serving.batching import Batcher
from tfsumm.serving.client import FINGERPRINT_KEY
from tfsumm.serving.service import DEFAULT_SIGNATURE, Service, check_names


@contextlib.asynccontextmanager
async def _as_status(context: Any) -> AsyncIterator[None]:
    try:
        yield
    except ServerError as error:
        await context.abort(grpc.StatusCode[error.code], str(error)[:1000])


class Servicer(
    prediction_service_pb2_grpc.PredictionServiceServicer,
    model_service_pb2_grpc.ModelServiceServicer,
):
    def __init__(self, service: Service, max_request_bytes: int) -> None:
        self._service, self._limits = service, (service.batcher, max_request_bytes)

    def add_to(self, server: grpc.aio.Server) -> None:
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(self, server)
        model_service_pb2_grpc.add_ModelServiceServicer_to_server(self, server)

    async def Predict(self, request: Any, context: Any) -> Any:
        async with _as_status(context):
            return await self._predict(request, context.time_remaining())

    async def _predict(self, request: Any, timeout: float | None) -> Any:
        with self._service.metrics.measuring("GRPC"):
            version = self._service.find(request.model_spec)
            signature = request.model_spec.signature_name or DEFAULT_SIGNATURE
            types = self._service.input_types(version, signature)
            check_names(request.inputs, types)
            known = version.signatures[signature].outputs
            if unknown := set(request.output_filter) - set(known):
                raise ServerError("INVALID_ARGUMENT", f"No output named {min(unknown)!r}")
            sent, limits = request.inputs, self._limits
            inputs = {name: _array(name, sent[name], kind, *limits) for name, kind in types.items()}
            outputs = await self._service.predict(version, signature, inputs, timeout)

            response = predict_pb2.PredictResponse()
            model_spec = response.model_spec
            model_spec.name, model_spec.signature_name = request.model_spec.name, signature
            model_spec.version.value = version.number
            for name in request.output_filter or known:
                _fill(response.outputs[name], outputs[name], known[name].dtype)
            return response

    async def GetModelMetadata(self, request: Any, context: Any) -> Any:
        async with _as_status(context):
            if set(request.metadata_field) != {"signature_def"}:
                raise ServerError("INVALID_ARGUMENT", "metadata_field must be signature_def")
            fingerprint = self._service.find(request.model_spec).fingerprint
            context.set_trailing_metadata([(FINGERPRINT_KEY, fingerprint)])
            return self._service.metadata(request.model_spec)

    async def GetModelStatus(self, request: Any, context: Any) -> Any:
        async with _as_status(context):
            return self._service.status(request.model_spec)


def _array(
    name: str, tensor: Any, dtype: tf.DType, batcher: Batcher, most_bytes: int
) -> np.ndarray:
    """Decodes a tensor.

    Its last value repeats to fill its stated shape, so its size is checked first.
    """
    shape = [dimension.size for dimension in tensor.tensor_shape.dim]
    if tensor.dtype != dtype.as_datatype_enum or len(shape) != 1:
        raise ServerError("INVALID_ARGUMENT", f"Input {name} must be {dtype.name} of shape [batch]")
    batcher.check_count(shape[0])
    if dtype == tf.string and len(tensor.string_val) == shape[0]:
        return np.array(list(tensor.string_val), object)
    if tensor.string_val and len(tensor.string_val[-1]) * shape[0] > most_bytes:
        raise ServerError("RESOURCE_EXHAUSTED", f"Input {name} expands past {most_bytes} bytes")
    if len(tensor.string_val) + len(tensor.int_val) <= shape[0]:
        with contextlib.suppress(tf.errors.OpError):
            return tf.io.parse_tensor(tensor.SerializeToString(), dtype).numpy()
    raise ServerError("INVALID_ARGUMENT", f"Input {name} is not a valid tensor")


def _fill(tensor: Any, values: np.ndarray, dtype: int) -> None:
    """Writes typed fields, as TF-Serving does, because its clients read `float_val` and not packed
    bytes.
    """
    tensor.dtype = dtype
    for size in values.shape:
        tensor.tensor_shape.dim.add(size=size)
    by_kind = {"O": "string_val", "f": "float_val", "i": "int_val", "b": "bool_val"}
    field = by_kind[values.dtype.kind]
    getattr(tensor, field).extend(values.ravel().tolist())
