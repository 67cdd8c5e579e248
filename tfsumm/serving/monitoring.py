"""Records Prometheus metrics under TF-Serving's names."""

import collections
import contextlib
import re
import time
from collections.abc import Iterator

import prometheus_client
from prometheus_client.core import Metric, UnknownMetricFamily

from tfsumm.errors import ServerError, UserError
from tfsumm.serving.config_files import read_message

DEFAULT_PATH = "/monitoring/prometheus/metrics"
_COUNT, _LATENCY = ":tensorflow:serving:request_count", ":tensorflow:serving:request_latency"
_BOUNDS = [10 * 1.8**n for n in range(33)]  # microseconds
_MESSAGES = {
    "MonitoringConfig": {"prometheus_config": {"type_name": ".PrometheusConfig"}},
    "PrometheusConfig": {"enable": {"type": "TYPE_BOOL"}, "path": {"type": "TYPE_STRING"}},
}


def metrics_path(config_file: str) -> str | None:
    """Returns the URL path for the metrics, if the file enables them."""
    config = read_message(config_file, _MESSAGES).prometheus_config if config_file else None
    if config and not re.fullmatch(r"(/[\w./-]*)?", config.path):
        raise UserError(f"{config_file}: the path must look like {DEFAULT_PATH}")
    return (config.path or DEFAULT_PATH) if config and config.enable else None


class Metrics:
    """Counts predictions. No label comes from a request, so none holds a user's text."""

    def __init__(self, model_name: str) -> None:
        self._model = model_name
        self._statuses = collections.Counter({"OK": 0})
        self._latency = prometheus_client.Histogram(
            _LATENCY,
            "Microseconds that a request took, if it succeeded.",
            ["model_name", "API", "entrypoint"],
            registry=None,
            buckets=_BOUNDS,
        )
        apis = {"GRPC": "Predict", "REST": "predict"}
        self._by_entrypoint = {k: self._latency.labels(model_name, v, k) for k, v in apis.items()}

    @contextlib.contextmanager
    def measuring(self, entrypoint: str) -> Iterator[None]:
        """Counts and times a request.

        As in TF-Serving, only one that succeeds has its latency recorded.
        """
        began, status = time.perf_counter(), "CANCELLED"
        try:
            yield
            status = "OK"
            self._by_entrypoint[entrypoint].observe(1e6 * (time.perf_counter() - began))
        except Exception as error:
            status = error.code if isinstance(error, ServerError) else "INTERNAL"
            if getattr(error, "status", None) == 413:
                status = "RESOURCE_EXHAUSTED"
            raise
        finally:
            self._statuses[status] += 1

    def collect(self) -> Iterator[Metric]:
        # It has no type, as the library would add `_total` to the name of a counter.
        count = UnknownMetricFamily(_COUNT, "Predict requests.", labels=["model_name", "status"])
        for status, number in self._statuses.items():
            count.add_metric([self._model, status], number)
        yield count
        yield from self._latency.collect()

    def text(self) -> str:
        return prometheus_client.generate_latest(self).decode()
