"""Implements the server's REST API: TF-Serving's predict, status and metadata routes."""

import asyncio
import base64
import codecs
import io
import itertools
import json
from typing import Any

import ijson
import numpy as np
import tensorflow as tf
from aiohttp import web
from google.protobuf import json_format
from tensorflow_serving.apis import get_model_metadata_pb2, model_pb2

from tfsumm.errors import ServerError
from tfsumm.serving.service import DEFAULT_SIGNATURE, Service, check_names

_HTTP_STATUS = {
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "NOT_FOUND": 404,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}
_UPLOAD_GRACE_SECONDS = 2
_VALUES_A_ROW = 16  # more JSON keys, values and brackets than a row of any signature has


class Drain:
    """The predictions under way, which a server that is stopping waits for."""

    def __init__(self) -> None:
        self.handlers: set[asyncio.Task] = set()
        self.uploads: set[asyncio.Timeout] = set()
        self.deadline: float | None = None

    async def finish(self, seconds: float) -> None:
        """Waits for the predictions under way.

        A request whose body is late is answered as unavailable.
        """
        self.deadline = asyncio.get_running_loop().time() + _UPLOAD_GRACE_SECONDS
        for upload in self.uploads:
            upload.reschedule(self.deadline)
        if self.handlers:
            await asyncio.wait(self.handlers, timeout=seconds)

    async def read(self, request: web.Request) -> bytes:
        try:
            async with asyncio.timeout_at(self.deadline) as upload:
                self.uploads.add(upload)
                try:
                    return await request.read()
                finally:
                    self.uploads.discard(upload)
        except TimeoutError:
            raise ServerError("UNAVAILABLE", "The server is stopping") from None
        except web.RequestPayloadError as error:
            raise _invalid(f"The body cannot be read: {' '.join(str(error).split())}") from None


def application(
    service: Service,
    max_request_bytes: int,
    drain: Drain,
    metrics_path: str | None,
    timeout: float | None,
) -> web.Application:
    async def predict(request: web.Request) -> web.Response:
        with service.metrics.measuring("REST"):
            return await answer(request)

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(text=service.metrics.text())

    async def answer(request: web.Request) -> web.Response:
        if (request.content_length or 0) > max_request_bytes:  # refused before it is read
            raise web.HTTPRequestEntityTooLarge(max_request_bytes, request.content_length or 0)
        if task := asyncio.current_task():
            drain.handlers.add(task)
            task.add_done_callback(drain.handlers.discard)
        body = _parsed(await drain.read(request), service.batcher.capacity)
        return web.json_response(await _predict(service, _model_spec(request), body, timeout))

    async def status(request: web.Request) -> web.Response:
        return web.json_response(_as_json(service.status(_model_spec(request))))

    async def metadata(request: web.Request) -> web.Response:
        response = service.metadata(_model_spec(request))
        signatures = get_model_metadata_pb2.SignatureDefMap()
        response.metadata["signature_def"].Unpack(signatures)
        model_spec, signature_defs = (
            _as_json(response.model_spec),
            {"signature_def": _as_json(signatures)},
        )
        return web.json_response({"model_spec": model_spec, "metadata": signature_defs})

    app = web.Application(client_max_size=max_request_bytes, middlewares=[_errors_as_json])
    if metrics_path:
        app.router.add_get(metrics_path, metrics)
    for choice in ("", r"/versions/{version:[0-9]{1,18}}", "/labels/{label:[^/:]+}"):
        model = "/v1/models/{name:[^/:]+}" + choice
        app.router.add_post(model + ":predict", predict)
        app.router.add_get(model + "/metadata", metadata)
        app.router.add_get(model, status)
    return app


@web.middleware
async def _errors_as_json(request: web.Request, handler: Any) -> web.StreamResponse:
    try:
        return await handler(request)
    except ServerError as error:
        return web.json_response({"error": str(error)}, status=_HTTP_STATUS.get(error.code, 500))
    except web.HTTPException as error:
        return web.json_response({"error": error.text}, status=error.status)


def _parsed(body: bytes, most_rows: int) -> Any:
    """Millions of values would stall every client while they were built, so they are counted."""
    most = _VALUES_A_ROW * (most_rows + 1)
    if body.count(b",") > most:
        try:
            events = ijson.basic_parse(io.BytesIO(body.removeprefix(codecs.BOM_UTF8)))
            too_many = next(itertools.islice(events, most, None), None)
        except (ijson.JSONError, UnicodeError):
            raise _invalid("The body is not JSON") from None
        if too_many:
            raise _invalid(f"A request takes 1 to {most_rows} rows, and this has more")
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise _invalid(f"The body is not JSON: {error}") from None


def _invalid(message: str) -> ServerError:
    return ServerError("INVALID_ARGUMENT", message)


def _model_spec(request: web.Request) -> model_pb2.ModelSpec:
    path = request.match_info
    model_spec = model_pb2.ModelSpec(name=path["name"], version_label=path.get("label"))
    if "version" in path:
        model_spec.version.value = int(path["version"])
    return model_spec


def _as_json(message: Any) -> Any:
    return json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


async def _predict(
    service: Service, model_spec: model_pb2.ModelSpec, body: Any, timeout: float | None
) -> dict[str, Any]:
    version = service.find(model_spec)
    if not isinstance(body, dict) or ("instances" in body) == ("inputs" in body):
        raise _invalid('The body must be an object with either "instances" or "inputs"')
    signature = str(body.get("signature_name") or DEFAULT_SIGNATURE)
    types = service.input_types(version, signature)

    def named(value: Any) -> dict[str, Any]:
        """Names a bare value, since a signature with one input may leave out its name."""
        record = value if isinstance(value, dict) and "b64" not in value else {"article": value}
        check_names(record, types)
        return record

    if "inputs" in body:
        columns = named(body["inputs"])
    elif isinstance(body["instances"], list):
        records = [named(instance) for instance in body["instances"]]
        columns = {name: [record[name] for record in records] for name in types}
    else:
        raise _invalid('"instances" must be a list')
    inputs = {name: _column(name, columns[name], dtype) for name, dtype in types.items()}
    predicted = await service.predict(version, signature, inputs, timeout)
    outputs = {name: _plain(values) for name, values in predicted.items()}
    if "inputs" in body:
        return {"outputs": outputs}
    rows = zip(*outputs.values(), strict=True)
    return {"predictions": [dict(zip(outputs, row, strict=True)) for row in rows]}


def _column(name: str, values: Any, dtype: tf.DType) -> np.ndarray:
    try:
        if isinstance(values, list) and dtype == tf.string:
            return np.array([_bytes(value) for value in values], object)
        if isinstance(values, list) and all(type(value) is int for value in values):
            return np.array(values, np.int32)
    except (TypeError, KeyError, ValueError, OverflowError):
        pass
    raise _invalid(f"Input {name} must be one {dtype.name} for each row")


def _bytes(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode(errors="replace")
    return base64.b64decode(value["b64"], validate=True)


def _plain(values: np.ndarray) -> list[Any]:
    if values.dtype == object:
        values = np.vectorize(bytes.decode, otypes=[object])(values)
    return values.tolist()
