"""Implements a gRPC client for the embedded server and for TF-Serving."""

import functools
import time
from collections.abc import Container, Iterable, Iterator
from typing import Any, NamedTuple

import grpc
import tensorflow as tf
from tensorflow_serving.apis import get_model_metadata_pb2, predict_pb2, prediction_service_pb2_grpc

from tfsumm import files
from tfsumm.checking.checker import empty_verdict
from tfsumm.data.fields import field_text
from tfsumm.data.rows import Row
from tfsumm.decoding.outputs import NO_SOURCES
from tfsumm.decoding.sources import Source, as_sources
from tfsumm.errors import ServerError, UserError
from tfsumm.options import prompts

FINGERPRINT_KEY = "tfsumm-model"  # in the trailing metadata of GetModelMetadata
_BATCH_ROWS, _BATCH_BYTES = 32, 2**21
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.2, 5.0


class Served(NamedTuple):
    """One summary from a server. Fields that an export of format 1 does not give are None."""

    text: str
    score: float
    unsupported: list[str] | None
    cut: bool | None
    read_share: float | None
    risk: float | None
    support: float | None  # these two need an export that has a checker
    doubtful: list[str] | None
    sources: list[Source]
    written_by: None = None  # a server has no fallback


def client_signature(offered: Container[str]) -> str:
    """Names the signature that tfsumm's own clients call, which is the one that tells most."""
    return next((name for name in ("sources", "checked", "fields") if name in offered), "detailed")


class Connection:
    def __init__(self, address: str, model_name: str, timeout: float, rows: int = 0) -> None:
        """Connects. A request has at most `rows` rows, and never more than TF-Serving takes."""
        self.batch_rows, self._has_answered = min(rows or _BATCH_ROWS, _BATCH_ROWS), False
        self._address, self._model_name, self._timeout = address, model_name, timeout
        self._channel = grpc.insecure_channel(address)
        self._stub = prediction_service_pb2_grpc.PredictionServiceStub(self._channel)

    def close(self) -> None:
        self._channel.close()

    def summarize(self, rows: Iterable[Row], style: str | None) -> Iterator[Served]:
        """Yields each row's summary, in order.

        A row's cells give the fields of the style's prompt.
        """
        for batch in _batches(rows, self.batch_rows):
            defaults = [0] * len(batch)
            inputs: dict[str, list] = {"article": [row.article.encode() for row in batch]}
            inputs["style"] = [style or ""] * len(batch)
            if self._signature != "detailed":
                cells = [{prompts.input_name(n): v for n, v in reversed(r.cells)} for r in batch]
                inputs |= {
                    name: [files.encoded(field_text(row_cells.get(name))) for row_cells in cells]
                    for name in self.field_inputs
                }
            else:
                inputs |= {"min_length": defaults, "max_length": defaults}
            model_spec = {"name": self._model_name, "signature_name": self._signature}
            request = predict_pb2.PredictRequest(model_spec=model_spec)
            for name, values in inputs.items():
                request.inputs[name].CopyFrom(tf.make_tensor_proto(values))
            outputs = self._call(self._stub.Predict, request)[0].outputs
            missing = outputs["missing_field"].string_val if "missing_field" in outputs else ()
            for row, name in zip(batch, missing, strict=False):
                if name and row.article.strip():
                    message = (
                        f"the prompt needs the field {name.decode()!r}, which is missing or empty"
                    )
                    raise UserError(f"id {row.id}: {message}")
            if style and outputs["style"].string_val[0].decode() != style:
                known = outputs["styles"].string_val[0].decode() if "styles" in outputs else ""
                listed = f"; its styles are {known}" if known else ""
                raise UserError(f"--style={style}: the server's model has no such style{listed}")
            columns = [
                tf.make_ndarray(outputs[name]).reshape(len(batch), -1)[:, 0].tolist()
                if name in outputs
                else [None] * len(batch)
                for name in ("summary", *Served._fields[1:-2])
            ]
            sources: Iterable[list[Source]] = [[] for _ in batch]
            if self._signature == "sources":
                sources = map(as_sources, *(tf.make_ndarray(outputs[key]) for key in NO_SOURCES))
            for row, text, score, lacking, cut, share, risk, support, doubted, row_outputs in zip(
                batch, *columns, sources, strict=True
            ):
                words = None if lacking is None else lacking.decode().split()
                lines = None if doubted is None else doubted.decode().split("\n")
                lines = lines and list(filter(None, lines))
                if empty := empty_verdict(row.article, text.decode()):
                    support, lines = empty.support, empty.doubtful
                yield Served(
                    text.decode(), score, words, cut, share, risk, support, lines, row_outputs
                )

    @property
    def checks(self) -> bool:
        return "checked" in self._signatures

    @property
    def _signature(self) -> str:
        return client_signature(self._signatures)

    @property
    def field_inputs(self) -> list[str]:
        names = set(self._signatures[self._signature].inputs)
        return sorted(names - {"article", "style"}) if self._signature != "detailed" else []

    def model(self) -> str:
        """Identifies the model that the server has now.

        The embedded server tells apart two models of one version number.
        """
        response, call = self._metadata()
        fingerprint = dict(call.trailing_metadata() or ()).get(FINGERPRINT_KEY, "")
        version = response.model_spec.version.value
        return f"{self._address}/{self._model_name}/{version}/{fingerprint}"

    @functools.cached_property
    def _signatures(self) -> dict[str, Any]:
        signature_map = get_model_metadata_pb2.SignatureDefMap()
        self._metadata()[0].metadata["signature_def"].Unpack(signature_map)
        return dict(signature_map.signature_def)

    def _metadata(self) -> tuple[Any, Any]:
        request = get_model_metadata_pb2.GetModelMetadataRequest(
            model_spec={"name": self._model_name}, metadata_field=["signature_def"]
        )
        return self._call(self._stub.GetModelMetadata, request)

    def _call(self, method: Any, request: Any) -> tuple[Any, Any]:
        """Tries a busy or restarting server again, until the timeout. A wrong address fails now."""
        deadline, pause = time.monotonic() + self._timeout, _FIRST_PAUSE_SECONDS
        while True:
            try:
                answer, self._has_answered = method.with_call(request, timeout=self._timeout), True
                return answer
            except grpc.RpcError as error:
                code, is_in_time = error.code().name, time.monotonic() + pause < deadline
                if not (code == "UNAVAILABLE" and self._has_answered and is_in_time):
                    raise ServerError(code, f"{self._address}: {code}: {error.details()}") from None
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _batches(rows: Iterable[Row], most: int) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for row in rows:
        article_bytes = len(row.article.encode())
        if len(batch) == most or (batch and size + article_bytes > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(row)
        size += article_bytes
    if batch:
        yield batch
