"""A gRPC client for the embedded server and for TF-Serving."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import grpc
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

from tfsumm.errors import ServerError, UserError

_BATCH_ROWS, _BATCH_BYTES = 32, 2**21


class Served(NamedTuple):
    """What an export of format 1 does not give is None."""

    text: str
    score: float
    unsupported: list[str] | None
    cut: bool | None
    read_share: float | None
    risk: float | None


class Connection:
    def __init__(self, address: str, model_name: str, timeout: float) -> None:
        self._address, self._model_name, self._timeout = address, model_name, timeout
        self._channel = grpc.insecure_channel(address)
        self._stub = prediction_service_pb2_grpc.PredictionServiceStub(self._channel)

    def close(self) -> None:
        self._channel.close()

    def summarize(self, articles: Iterable[str], style: str | None) -> Iterator[Served]:
        """Each article's summary, in order."""
        for batch in _batches(articles):
            spec = {"name": self._model_name, "signature_name": "detailed"}
            request, defaults = predict_pb2.PredictRequest(model_spec=spec), [0] * len(batch)
            inputs: dict[str, list] = {"article": batch, "style": [style or ""] * len(batch)}
            inputs |= {"min_length": defaults, "max_length": defaults}
            for name, values in inputs.items():
                request.inputs[name].CopyFrom(tf.make_tensor_proto(values))
            try:
                outputs = self._stub.Predict(request, timeout=self._timeout).outputs
            except grpc.RpcError as error:
                code = error.code().name
                raise ServerError(code, f"{self._address}: {code}: {error.details()}") from None
            if style and outputs["style"].string_val[0].decode() != style:
                known = outputs["styles"].string_val[0].decode() if "styles" in outputs else ""
                listed = f"; its styles are {known}" if known else ""
                raise UserError(f"--style={style}: the server's model has no such style{listed}")
            columns = [
                tf.make_ndarray(outputs[name])[:, 0].tolist()
                if name in outputs
                else [None] * len(batch)
                for name in ("summary", *Served._fields[1:])
            ]
            for text, score, lacking, *rest in zip(*columns, strict=True):
                words = None if lacking is None else lacking.decode().split()
                yield Served(text.decode(), score, words, *rest)


def _batches(articles: Iterable[str]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    for article in map(str.encode, articles):
        if len(batch) == _BATCH_ROWS or (
            batch and sum(map(len, batch)) + len(article) > _BATCH_BYTES
        ):
            yield batch
            batch = []
        batch.append(article)
    if batch:
        yield batch
