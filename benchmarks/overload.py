"""The embedded server with more clients than it can answer in time.

python -m benchmarks.overload EXPORTS CORPUS [--clients=32] [--seconds=60]

The deadline is four times one request's latency, and a client that is refused pauses for as long.
"""

import argparse
import asyncio
import collections
import itertools
import json
import statistics
import subprocess
import sys
import time
from typing import Any

import grpc

from tfsumm import runtime

runtime.start_tensorflow()

import tensorflow as tf  # noqa: E402
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc  # noqa: E402

from tfsumm.data.corpus import Corpus, draw  # noqa: E402
from tfsumm.options.reading import ReadOptions  # noqa: E402


async def ask(stub: Any, articles: list[str], deadline: float = 600) -> tuple[str, float]:
    """The name of its status, and its seconds."""
    inputs = {"article": tf.make_tensor_proto(articles)}
    request = predict_pb2.PredictRequest(model_spec={"name": "tfsumm"}, inputs=inputs)
    began, status = time.perf_counter(), "OK"
    try:
        await stub.Predict(request, timeout=deadline)
    except grpc.aio.AioRpcError as error:
        status = error.code().name
    return status, time.perf_counter() - began


async def measure(stub: Any, articles: list[str], options: argparse.Namespace) -> dict[str, Any]:
    latency = statistics.median([(await ask(stub, [each]))[1] for each in articles[:16]])
    deadline, upcoming = 4 * latency, itertools.cycle(articles)
    # What batches of each size give with no other load. The server learns its costs from them too.
    offline = {}
    for size in (2, 4, 8):
        times = [(await ask(stub, articles[n : n + size]))[1] for n in range(0, 24, size)]
        offline[size] = 24 / sum(times)
    outcomes, end = collections.defaultdict(list), time.perf_counter() + options.seconds

    async def client() -> None:
        while time.perf_counter() < end:
            status, seconds = await ask(stub, [next(upcoming)], deadline)
            outcomes[status].append(seconds)
            if status != "OK":
                await asyncio.sleep(deadline)

    await asyncio.gather(*(client() for _ in range(options.clients)))
    large = asyncio.create_task(ask(stub, articles[:64]))
    await asyncio.sleep(latency)
    _, behind = await ask(stub, articles[:1])
    others = [each for status, own in outcomes.items() if status != "OK" for each in own]
    return {
        "deadline_seconds": deadline,
        "offline_per_second": {1: 1 / latency} | offline,
        "in_time_per_second": len(outcomes["OK"]) / (options.seconds + deadline / 2),
        "outcomes": {status: len(own) for status, own in outcomes.items()},
        "refused_late": sum(seconds > deadline / 10 for seconds in others),
        "seconds_behind_64_rows": behind,
        "seconds_of_64_rows": (await large)[1],
    }


async def main(options: argparse.Namespace) -> None:
    rows = draw(Corpus(options.corpus, ReadOptions()).rows("validation"), 256, 0)
    command = [sys.executable, "-m", "tfsumm.serve", f"--model_base_path={options.exports}"]
    command += ["--port=0", "--rest_api_port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            address = next(line for line in server.stderr if line.startswith("gRPC on")).split()[-1]
            async with grpc.aio.insecure_channel(address) as channel:
                stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
                print(json.dumps(await measure(stub, [row.article for row in rows], options)))
        finally:
            server.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exports")
    parser.add_argument("corpus")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=60)
    asyncio.run(main(parser.parse_args()))
