"""Summarizes standard input through a server. It needs only `pip install tensorflow-serving-api`.

python export/client.py [HOST:PORT] < article.txt
"""

import sys

import grpc
from tensorflow.core.framework import types_pb2
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

MOST_ROWS = 32  # with batching.config, TF-Serving refuses a larger request


def summarize(address: str, articles: list[bytes]) -> list[str]:
    batches = (articles[start : start + MOST_ROWS] for start in range(0, len(articles), MOST_ROWS))
    return [summary for batch in batches for summary in _request(address, batch)]


def _request(address: str, articles: list[bytes]) -> list[str]:
    request = predict_pb2.PredictRequest()
    request.model_spec.name = "tfsumm"
    tensor = request.inputs["article"]
    tensor.dtype = types_pb2.DT_STRING
    tensor.tensor_shape.dim.add(size=len(articles))
    tensor.string_val.extend(articles)
    with grpc.insecure_channel(address) as channel:
        response = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(
            request, timeout=30
        )
    return [summary.decode() for summary in response.outputs["summary"].string_val]


if __name__ == "__main__":
    server = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:8500"
    print(summarize(server, [sys.stdin.buffer.read()])[0])
