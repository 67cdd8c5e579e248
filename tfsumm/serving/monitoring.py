"""Prometheus metrics under TF-Serving's names. The client library would rename its counter."""

import bisect
import collections
import contextlib
import itertools
import re
import time
from collections.abc import Iterator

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
    """Where the file asks for the metrics to be, if it does."""
    config = read_message(config_file, _MESSAGES).prometheus_config if config_file else None
    if config and not re.fullmatch(r"(/[\w./-]*)?", config.path):
        raise UserError(f"{config_file}: the path must look like {DEFAULT_PATH}")
    return (config.path or DEFAULT_PATH) if config and config.enable else None


class Metrics:
    """Counts predictions. No label comes from a request, so none holds a user's text."""

    def __init__(self, model_name: str) -> None:
        escaped = re.sub(r'["\\]', r"\\\g<0>", model_name).replace("\n", r"\n")
        self._model = f'model_name="{escaped}"'
        self._statuses = collections.Counter({"OK": 0})
        self._buckets = {entry: [0] * (len(_BOUNDS) + 1) for entry in ("GRPC", "REST")}
        self._sums = dict.fromkeys(self._buckets, 0.0)

    @contextlib.contextmanager
    def measuring(self, entrypoint: str) -> Iterator[None]:
        """As in TF-Serving, only a request that succeeds has its latency recorded."""
        began, status = time.perf_counter(), "CANCELLED"
        try:
            yield
            status, took = "OK", 1e6 * (time.perf_counter() - began)
            self._buckets[entrypoint][bisect.bisect_left(_BOUNDS, took)] += 1
            self._sums[entrypoint] += took
        except Exception as error:
            status = error.code if isinstance(error, ServerError) else "INTERNAL"
            if getattr(error, "status", None) == 413:
                status = "RESOURCE_EXHAUSTED"
            raise
        finally:
            self._statuses[status] += 1

    def text(self) -> str:
        lines = [f"# TYPE {_COUNT} counter"]
        lines += [f'{_COUNT}{{{self._model},status="{s}"}} {n}' for s, n in self._statuses.items()]
        lines.append(f"# TYPE {_LATENCY} histogram")
        for entrypoint, counts in self._buckets.items():
            labels = f'{self._model},API="Predict",entrypoint="{entrypoint}"'
            bounds = [*(f"{bound:g}" for bound in _BOUNDS), "+Inf"]
            for bound, count in zip(bounds, itertools.accumulate(counts), strict=True):
                lines.append(f'{_LATENCY}_bucket{{{labels},le="{bound}"}} {count}')
            lines.append(f"{_LATENCY}_sum{{{labels}}} {self._sums[entrypoint]:.0f}")
            lines.append(f"{_LATENCY}_count{{{labels}}} {sum(counts)}")
        return "\n".join([*lines, ""])
