"""The embedded server on loopback: throughput, latency, a version swap under load, and memory.

python -m benchmarks.serving RUN_DIR CORPUS
"""

import asyncio
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import psutil

from benchmarks import workload
from tfsumm import api, runtime
from tfsumm.data.corpus import Corpus
from tfsumm.options.reading import ReadOptions

SWAP_REQUESTS, SECONDS = 5000, 30  # each other figure is taken over about that long


async def load(
    address: str, articles: list[str], clients: int, count: int, each: Any = None
) -> dict[str, Any]:
    """Each client sends one article and waits for its summary, until `count` have been sent."""
    import tensorflow as tf
    from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

    requests = [
        predict_pb2.PredictRequest(
            model_spec={"name": "tfsumm"}, inputs={"article": tf.make_tensor_proto([text])}
        )
        for text in articles
    ]
    pending = enumerate(itertools.islice(itertools.cycle(requests), count))
    latencies, versions = [], set()

    async def client(stub: Any) -> None:
        for number, request in pending:
            began = time.perf_counter()
            try:
                versions.add((await stub.Predict(request, timeout=60)).model_spec.version.value)
                latencies.append(time.perf_counter() - began)
            except grpc.RpcError as error:
                print(error, file=sys.stderr)
            if each:
                each(number)

    async with grpc.aio.insecure_channel(address) as channel:
        stub, began = (
            prediction_service_pb2_grpc.PredictionServiceStub(channel),
            time.perf_counter(),
        )
        await asyncio.gather(*(client(stub) for _ in range(clients)))
    rate = count / (time.perf_counter() - began)
    p50, p99 = np.percentile(latencies, [50, 99]) * 1000
    lost = count - len(latencies)
    return {
        "clients": clients,
        "per_second": rate,
        "p50_ms": p50,
        "p99_ms": p99,
        "lost": lost,
        "versions": sorted(versions),
    }


async def main(model_dir: str, corpus: str, base: Path) -> None:
    articles = [row.article for row in Corpus(corpus, ReadOptions()).rows("test")][:640]
    model = api.load(model_dir)
    shutil.copytree(model.export(base), base / "next")
    offline = len(articles) / workload.seconds(lambda: model.summarize(articles), 3)
    print(json.dumps({"offline_per_second": offline}))

    command = [
        sys.executable,
        "-m",
        "tfsumm.serve",
        f"--model_base_path={base}",
        "--port=0",
        "--rest_api_port=0",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            address = next(line for line in server.stderr if line.startswith("gRPC on")).split()[-1]
            for clients in (1, 8, 32):
                warm_up = await load(address, articles, clients, 20 * clients)
                count = round(SECONDS * warm_up["per_second"])
                result = await load(address, articles, clients, count)
                print(
                    json.dumps(result | {"share_of_offline": result["per_second"] / offline}),
                    flush=True,
                )
            memory = []

            def each(number: int) -> None:
                if number == SWAP_REQUESTS // 4:
                    (base / "next").rename(base / "2")
                if number % 500 == 499:
                    memory.append(round(psutil.Process(server.pid).memory_info().rss / 1e6))

            result = await load(address, articles, 32, SWAP_REQUESTS, each)
            print(json.dumps(result | {"requests": SWAP_REQUESTS, "memory_mb": memory}))
        finally:
            server.terminate()


if __name__ == "__main__":
    runtime.start_tensorflow()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(sys.argv[1], sys.argv[2], Path(folder)))
