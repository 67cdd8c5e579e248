"""Implements TF-Serving's predict, status and metadata calls, for both protocols."""

import asyncio
import time
from typing import Any

import tensorflow as tf
from tensorflow_serving.apis import get_model_metadata_pb2, get_model_status_pb2, model_pb2

from tfsumm.errors import ServerError
from tfsumm.serving.batching import Batcher
from tfsumm.serving.monitoring import Metrics
from tfsumm.serving.versions import Columns, Version, Versions

DEFAULT_SIGNATURE = "serving_default"
_STATE = get_model_status_pb2.ModelVersionStatus


class Service:
    def __init__(self, name: str, versions: Versions, batcher: Batcher) -> None:
        self._name, self._versions, self.batcher = name, versions, batcher
        self.metrics = Metrics(name)

    def find(self, model_spec: model_pb2.ModelSpec) -> Version:
        if not model_spec.name:
            raise ServerError("INVALID_ARGUMENT", "Missing ModelSpec")
        if model_spec.version_label:
            raise ServerError(
                "INVALID_ARGUMENT", f"Unknown version label {model_spec.version_label!r}"
            )
        version = self._versions.current
        if model_spec.name != self._name or version is None:
            raise ServerError("NOT_FOUND", f"No model named {model_spec.name!r}")
        if model_spec.HasField("version") and model_spec.version.value != version.number:
            raise ServerError(
                "NOT_FOUND",
                f"Version {model_spec.version.value} of {model_spec.name} is not loaded",
            )
        return version

    def input_types(self, version: Version, signature: str) -> dict[str, tf.DType]:
        if signature not in version.signatures:
            known = ", ".join(sorted(version.signatures))
            raise ServerError(
                "FAILED_PRECONDITION", f"No signature {signature!r}; there are {known}"
            )
        inputs = version.signatures[signature].inputs
        return {name: tf.as_dtype(info.dtype) for name, info in inputs.items()}

    async def predict(
        self, version: Version, signature: str, inputs: Columns, timeout: float | None
    ) -> Columns:
        if len({values.shape for values in inputs.values()}) != 1 or inputs["article"].ndim != 1:
            raise ServerError("INVALID_ARGUMENT", "Every input must have the same shape, [batch]")
        if not version.is_warm(signature):  # a batch's time would otherwise include the warming
            began = time.monotonic()
            await asyncio.to_thread(version.warm, signature)
            timeout = timeout and timeout - (time.monotonic() - began)
        return await self.batcher.submit(version, signature, inputs, timeout)

    def metadata(self, model_spec: model_pb2.ModelSpec) -> Any:
        version = self.find(model_spec)
        response = get_model_metadata_pb2.GetModelMetadataResponse()
        response.model_spec.name, response.model_spec.version.value = self._name, version.number
        signatures = get_model_metadata_pb2.SignatureDefMap(signature_def=version.signatures)
        response.metadata["signature_def"].Pack(signatures)
        return response

    def status(self, model_spec: model_pb2.ModelSpec) -> Any:
        current = self.find(model_pb2.ModelSpec(name=model_spec.name))
        states = [_STATE(version=current.number, state=_STATE.AVAILABLE, status={})]
        for number, cause in self._versions.failures.items():
            status = {"error_code": "UNKNOWN", "error_message": cause}
            states.append(_STATE(version=number, state=_STATE.END, status=status))
        if model_spec.HasField("version"):
            states = [state for state in states if state.version == model_spec.version.value]
        if not states:
            raise ServerError(
                "NOT_FOUND",
                f"Version {model_spec.version.value} of {model_spec.name} is not loaded",
            )
        return get_model_status_pb2.GetModelStatusResponse(model_version_status=states)


def check_names(given: Any, wanted: Any) -> None:
    if set(given) != set(wanted):
        names = ", ".join(sorted(given))[:200] or "none"
        raise ServerError(
            "INVALID_ARGUMENT", f"The inputs are {', '.join(sorted(wanted))}; got {names}"
        )
