"""Real clients against the embedded server, and tensorflow_model_server if it is on PATH."""

import collections
import concurrent.futures
import runpy
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.parse
import urllib.request

import grpc
import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    prediction_service_pb2_grpc,
)

from tests import support
from tests.serving.servers import ARTICLES, ROWS, request, serving, wait_until
from tfsumm import api
from tfsumm.serving.batching_parameters import read_batching_parameters


@pytest.fixture(scope="module", params=["embedded", "tensorflow_model_server"])
def server(request, exported, tmp_path_factory):
    program = support.command_line("serve") if request.param == "embedded" else [request.param]
    if not shutil.which(program[0]):
        pytest.skip("tensorflow_model_server is not on PATH")
    batching = {
        "enable_batching": "true",
        "batching_parameters_file": support.ROOT / "export" / "batching.config",
        "monitoring_config_file": support.ROOT / "export" / "monitoring.config",
    }
    with serving(exported, tmp_path_factory.mktemp("models"), program, **batching) as server:
        yield server


@pytest.fixture(scope="module")
def expected(model):
    return [summary.text for summary in model.summarize(ARTICLES)]


def test_every_client_gets_what_summarize_gives(server, expected, model, tmp_path):
    response = server.stub.Predict(request(), timeout=60)
    assert [text.decode() for text in response.outputs["summary"].string_val] == expected
    assert list(response.outputs["score"].float_val) == pytest.approx(
        [s.score for s in model.summarize(ARTICLES)], abs=1e-5
    )
    with api.Client(server.address) as client:
        assert [s.text for s in client.summarize(ARTICLES * 7, "source")] == [
            s.text for s in model.summarize(ARTICLES, "source")
        ] * 7
        with pytest.raises(api.UserError, match="no such style"):
            client.summarize(ARTICLES, "other")
    done = support.run_here(
        "summarize", server=server.address, input=support.write_rows(tmp_path / "a.jsonl", ROWS)
    )
    assert [row["summary"] for row in support.json_lines(done.stdout)] == expected
    sample = [sys.executable, support.ROOT / "export" / "client.py", server.address]
    assert (
        subprocess.run(sample, input=ARTICLES[0], capture_output=True, text=True).stdout
        == expected[0] + "\n"
    )


def test_rest_row_and_column_forms(server, expected):
    for instances in (ARTICLES, [{"article": article} for article in ARTICLES]):
        assert [
            row["summary"]
            for row in server.rest("tfsumm:predict", {"instances": instances})[1]["predictions"]
        ] == expected
    for inputs in (ARTICLES, {"article": ARTICLES}):
        assert (
            server.rest("tfsumm/versions/1:predict", {"inputs": inputs})[1]["outputs"]["summary"]
            == expected
        )
    row = {"article": {"b64": "/yBmb3g="}, "style": "source", "min_length": 0, "max_length": 3}
    (found,) = server.rest("tfsumm:predict", {"signature_name": "detailed", "instances": [row]})[1][
        "predictions"
    ]
    assert found["style"] == "source" and len(found["summary"]) == 4 and max(found["length"]) <= 3


def test_concurrent_requests_get_their_own_answers(server, expected):
    calls = [
        server.stub.Predict.future(request([article]), timeout=60) for article in ARTICLES * 10
    ]
    assert [
        call.result().outputs["summary"].string_val[0].decode() for call in calls
    ] == expected * 10


def test_metadata_and_status(server):
    asked = get_model_metadata_pb2.GetModelMetadataRequest(
        model_spec={"name": "tfsumm"}, metadata_field=["signature_def"]
    )
    signatures = get_model_metadata_pb2.SignatureDefMap()
    server.stub.GetModelMetadata(asked, timeout=60).metadata["signature_def"].Unpack(signatures)
    assert set(signatures.signature_def["serving_default"].outputs) == {"summary", "score"}
    assert (
        "detailed"
        in server.rest("tfsumm/metadata")[1]["metadata"]["signature_def"]["signature_def"]
    )
    asked = get_model_status_pb2.GetModelStatusRequest(model_spec={"name": "tfsumm"})
    (status,) = (
        model_service_pb2_grpc.ModelServiceStub(server.channel)
        .GetModelStatus(asked, timeout=60)
        .model_version_status
    )
    assert (status.version, status.state) == (1, status.AVAILABLE)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"name": "other"}, "NOT_FOUND"),
        ({"version": {"value": 9}}, "NOT_FOUND"),
        ({"signature_name": "other"}, "FAILED_PRECONDITION"),
        ({"key": "text"}, "INVALID_ARGUMENT"),
        ({"articles": [1, 2]}, "INVALID_ARGUMENT"),
    ],
)
def test_grpc_status_codes(server, change, code):
    assert server.stub.Predict.future(request(**change), timeout=60).code().name == code


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("other:predict", {"instances": ["a"]}, 404),
        ("tfsumm/versions/9:predict", {"instances": ["a"]}, 404),
        ("tfsumm:predict", b"{not json", 400),
        ("tfsumm:predict", {"instances": [3]}, 400),
        ("tfsumm:predict", {"instances": []}, 400),
        ("tfsumm:predict", {"instances": ["a"], "signature_name": "other"}, 400),
    ],
)
def test_rest_status_codes(server, path, body, status):
    found, reply = server.rest(path, body)
    assert found == status and reply["error"]


def test_our_clients_keep_within_the_rows_that_tf_serving_takes(server, expected):
    limit = read_batching_parameters(support.ROOT / "export" / "batching.config").max_batch_size

    class Strict(prediction_service_pb2_grpc.PredictionServiceServicer):
        def Predict(self, asked, context):
            if len(asked.inputs["article"].string_val) > limit:
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, "larger than max_batch_size")
            return server.stub.Predict(asked, timeout=60)

        def GetModelMetadata(self, asked, context):
            return server.stub.GetModelMetadata(asked, timeout=60)

    strict = grpc.server(concurrent.futures.ThreadPoolExecutor(1))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Strict(), strict)
    address = f"127.0.0.1:{strict.add_insecure_port('127.0.0.1:0')}"
    strict.start()
    try:
        sample = runpy.run_path(support.ROOT / "export" / "client.py")["summarize"]
        assert sample(address, [article.encode() for article in ARTICLES * 7]) == expected * 7
        with api.Client(address) as client:
            found = client.summarize(ARTICLES * 7)
        assert [(s.text, s.unsupported) for s in found] == [(text, []) for text in expected * 7]
    finally:
        strict.stop(None)


def test_a_job_retries_keeps_its_batch_size_and_mixes_no_two_models(server, tmp_path):
    class Changing(prediction_service_pb2_grpc.PredictionServiceServicer):
        """It is busy at first, and then fails. Like TF-Serving, it gives no fingerprint."""

        def Predict(self, asked, context):
            sizes.append(len(asked.inputs["article"].string_val))
            if code := {1: "UNAVAILABLE", 4: "INTERNAL"}.get(len(sizes)):
                context.abort(grpc.StatusCode[code], "no")
            answer = server.stub.Predict(asked, timeout=60)
            answer.outputs["score"].float_val[0] += len(sizes) == 5
            return answer

        def GetModelMetadata(self, asked, context):
            context.set_trailing_metadata([("tfsumm-model", "new")] * (len(sizes) == 7))
            return server.stub.GetModelMetadata(asked, timeout=60)

    changing, sizes = grpc.server(concurrent.futures.ThreadPoolExecutor(1)), []
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Changing(), changing)
    job = {"server": f"127.0.0.1:{changing.add_insecure_port('127.0.0.1:0')}", "batch_size": 2}
    job |= {
        "input": support.write_rows(tmp_path / "in.jsonl", ROWS),
        "output": tmp_path / "out.csv",
    }
    changing.start()
    try:
        for cause in ("INTERNAL", "server's model has changed since", "has changed during the job"):
            assert cause in support.run_here("summarize", status=2, **job).stderr
        assert sizes == [2] * 7
    finally:
        changing.stop(None)


def test_an_oversized_or_broken_request_is_refused_before_it_is_built(server):
    if "tfsumm.serve" not in server.process.args:
        pytest.skip("these are the embedded server's limits")
    process = psutil.Process(server.process.pid)
    began = sum(process.cpu_times()[:2])
    status, reply = server.rest("tfsumm:predict", b'{"instances": [' + b'"",' * 8 * 10**6 + b'""]}')
    assert status == 400 and "1 to 128 rows" in reply["error"]
    for rows, size, code in (
        (10**6, 2000, "INVALID_ARGUMENT"),
        (100, 10**6, "RESOURCE_EXHAUSTED"),
    ):
        asked = request(["x" * size])
        asked.inputs["article"].tensor_shape.dim[0].size = rows
        assert server.stub.Predict.future(asked, timeout=60).code().name == code
    assert sum(process.cpu_times()[:2]) - began < 1
    assert server.rest("tfsumm:predict", b"not gzip", {"Content-Encoding": "gzip"})[0] == 400


def test_the_client_has_a_deadline():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = api.Client(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.3)
        with client, pytest.raises(api.ServerError, match="DEADLINE_EXCEEDED"):
            client.summarize(["a"])


def test_the_embedded_servers_limits_version_swap_and_drain(exported, expected, tmp_path):
    # A long batch timeout keeps requests in the queue, where the test needs them.
    (tmp_path / "batching").write_text(
        "max_batch_size {value: 8} max_enqueued_batches {value: 1} "
        "batch_timeout_micros {value: 500000}"
    )
    options = {"max_request_bytes": 10_000, "batching_parameters_file": tmp_path / "batching"}
    with serving(exported, tmp_path / "models", support.command_line("serve"), **options) as server:
        listening = [
            c.laddr.ip
            for c in psutil.Process(server.process.pid).net_connections()
            if c.status == "LISTEN"
        ]
        assert len(listening) == 2 and all(ip.endswith("127.0.0.1") for ip in listening)
        assert (
            server.stub.Predict.future(request(["x" * 20_000]), timeout=60).code().name
            == "RESOURCE_EXHAUSTED"
        )
        assert server.rest("tfsumm:predict", {"instances": ["x" * 20_000]})[0] == 413
        calls = [server.stub.Predict.future(request(), timeout=60) for _ in range(2)]
        assert sorted(call.code().name for call in calls) == ["OK", "UNAVAILABLE"]

        versions, stop = set(), threading.Event()

        def keep_asking():
            while not stop.is_set():
                versions.add(
                    server.stub.Predict(
                        request(ARTICLES[:4] * 2), timeout=60
                    ).model_spec.version.value
                )

        with concurrent.futures.ThreadPoolExecutor() as threads:
            asking = threads.submit(keep_asking)
            try:
                shutil.copytree(exported, tmp_path / "new").rename(server.base / "2")
                wait_until(lambda: 2 in versions)
                shutil.copytree(
                    exported, tmp_path / "new", ignore=shutil.ignore_patterns("*.index")
                ).rename(server.base / "3")
                wait_until(lambda: server.states() == {2: "AVAILABLE", 3: "END"})
                (server.base / "4").mkdir()
                (server.base / "4" / "saved_model.pb").symlink_to("gone")
                (server.base / "5").symlink_to("gone")
                wait_until(lambda: server.states().keys() == {2, 3, 4, 5})
            finally:
                stop.set()
            asking.result()
        assert versions == {1, 2}

        slow = socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(server.url).port), 20)
        slow.sendall(
            b"POST /v1/models/tfsumm:predict HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{"
        )
        call = server.stub.Predict.future(request(), timeout=60)
        assert (
            server.stub.Predict.future(request(), timeout=60).code().name == "UNAVAILABLE"
        )  # so `call` is queued
        server.process.send_signal(signal.SIGSTOP)  # so that calls wait in gRPC's own queue
        late = [server.stub.Predict.future(request(), timeout=60) for _ in range(800)]
        time.sleep(0.5)
        server.process.terminate()
        server.process.send_signal(signal.SIGCONT)
        assert {each.code().name for each in late} - {"OK"} == {"UNAVAILABLE"}
        assert [text.decode() for text in call.result().outputs["summary"].string_val] == expected
        with slow:
            assert slow.recv(100).startswith(b"HTTP/1.1 503")
        assert server.process.wait(15) == 0


def test_metrics_count_requests_errors_and_latency_and_hold_no_text(server):
    def scraped():
        url = server.url.replace("v1/models/", "monitoring/prometheus/metrics")
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            text = response.read().decode()
        totals = collections.Counter()
        for sample in (
            s for family in text_string_to_metric_families(text) for s in family.samples
        ):
            name = sample.name.removeprefix(":tensorflow:serving:request_").removesuffix("_total")
            totals[name, sample.labels.get("status") or sample.labels.get("entrypoint")] += (
                sample.value
            )
        return totals, text

    before, _ = scraped()
    server.stub.Predict(request(["A secret went to the market."]))
    assert server.rest("tfsumm:predict", {"instances": ["A secret."]})[0] == 200
    with pytest.raises(grpc.RpcError):
        server.stub.Predict(request(key="secret"))
    after, text = scraped()
    after.subtract(before)
    assert (after["count", "OK"], after["count", "INVALID_ARGUMENT"]) == (2, 1)
    assert after["latency_count", "GRPC"] == after["latency_count", "REST"] == 1
    assert 100 < after["latency_sum", "GRPC"] < 60e6 and "secret" not in text


def test_it_answers_health_probes(server):
    if "tfsumm.serve" not in server.process.args:
        pytest.skip("TF-Serving has this only with --enable_grpc_healthcheck_service")
    found = health_pb2_grpc.HealthStub(server.channel).Check(
        health_pb2.HealthCheckRequest(), timeout=60
    )
    assert found.status == found.SERVING


def test_a_wrong_style_gets_the_servers_styles(server):
    with (
        api.Client(server.address) as client,
        pytest.raises(api.UserError, match="are source, target"),
    ):
        client.summarize(ARTICLES, "legal")
