"""Starting a server on loopback, and asking it."""

import contextlib
import dataclasses
import json
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import grpc
import pytest
import tensorflow as tf
from tensorflow_serving.apis import (
    predict_pb2,
    prediction_service_pb2_grpc,
)

from tests import support

ROWS = support.stories(6, seed=9)
ARTICLES = [row["article"] for row in ROWS]


@dataclasses.dataclass
class Server:
    process: subprocess.Popen
    address: str
    url: str
    base: Path

    def __post_init__(self):
        self.channel = grpc.insecure_channel(self.address)
        self.stub = prediction_service_pb2_grpc.PredictionServiceStub(self.channel)

    def rest(self, path, body=None, headers=()):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            asked = urllib.request.Request(self.url + path, data, dict(headers))
            with direct.open(asked, timeout=60) as response:
                return response.status, json.load(response)
        except urllib.error.HTTPError as error:
            return error.code, json.load(error)

    def states(self):
        return {
            int(s["version"]): s["state"]
            for s in self.rest("tfsumm")[1].get("model_version_status", [])
        }


def request(articles=ARTICLES, name="tfsumm", key="article", **spec):
    return predict_pb2.PredictRequest(
        model_spec={"name": name, **spec}, inputs={key: tf.make_tensor_proto(articles)}
    )


def wait_until(condition):
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if condition():
                return
        time.sleep(0.1)
    pytest.fail("timed out")


@contextlib.contextmanager
def serving(exported, base, program, **options):
    shutil.copytree(exported, base / "00000001")
    with (
        socket.create_server(("127.0.0.1", 0)) as first,
        socket.create_server(("127.0.0.1", 0)) as second,
    ):
        port, rest_port = first.getsockname()[1], second.getsockname()[1]
    common = {
        "model_base_path": base,
        "model_name": "tfsumm",
        "port": port,
        "rest_api_port": rest_port,
    }
    with subprocess.Popen([*program, *support.flags(**common, **options)]) as process:
        try:
            server = Server(
                process, f"127.0.0.1:{port}", f"http://127.0.0.1:{rest_port}/v1/models/", base
            )
            wait_until(lambda: process.poll() is not None or server.states() == {1: "AVAILABLE"})
            assert process.poll() is None
            grpc.channel_ready_future(server.channel).result(60)
            yield server
        finally:
            process.kill()
