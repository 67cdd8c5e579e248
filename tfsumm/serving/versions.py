"""Loads exports, and keeps the newest one that works."""

import itertools
import logging
import threading
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_text  # noqa: F401 - registers the export's text ops
from tensorflow_serving.apis import prediction_log_pb2

from tfsumm import files
from tfsumm.serving.client import client_signature
from tfsumm.serving.exporter import WARMUP_FILE
from tfsumm.storage import exports

log = logging.getLogger(__name__)

Columns = dict[str, np.ndarray]
_TOKENS_IN_WINDOWS, _BYTES_A_TOKEN = 4096, 5
_SERIALS = itertools.count()  # a version that is replaced keeps its number, but not this


class Version:
    """A loaded export."""

    def __init__(self, folder: Path) -> None:
        metadata = exports.read_metadata(folder)
        self.fingerprint: str = metadata["fingerprint"]
        in_windows = any(style.get("windows") for style in metadata["styles"].values())
        tokens = _TOKENS_IN_WINDOWS if in_windows else metadata["model"]["max_enc_steps"]
        self.bytes_read = _BYTES_A_TOKEN * tokens  # about the most of an article that is read
        self.number, self.serial = int(folder.name), next(_SERIALS)
        # A session runs the graph as TF-Serving does. `tf.saved_model.load` would first rebuild
        # every op as a Python object, which takes several times as long.
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        with files.plain_path(folder) as name:
            records = list(tf.data.TFRecordDataset(f"{name}/{WARMUP_FILE}").as_numpy_iterator())
            loaded = tf.compat.v1.saved_model.load(self._session, [tf.saved_model.SERVING], name)
        logged = map(prediction_log_pb2.PredictionLog.FromString, records)
        requests = [entry.predict_log.request for entry in logged]
        self._cold = {request.model_spec.signature_name: request for request in requests}
        self._warming = {name: threading.Lock() for name in self._cold}
        self.signatures: dict[str, Any] = {
            name: type(signature).FromString(signature.SerializeToString())  # not the whole graph
            for name, signature in loaded.signature_def.items()
            if name in self._cold
        }

    def is_warm(self, signature: str) -> bool:
        return signature not in self._cold

    def warm(self, *signatures: str) -> None:
        """Runs each signature's warm-up request, since a first call optimizes its graph."""
        for signature in signatures:
            with self._warming[signature]:
                if request := self._cold.get(signature):
                    self.run(signature, {k: tf.make_ndarray(v) for k, v in request.inputs.items()})
                    del self._cold[signature]

    def run(self, signature: str, inputs: Columns) -> Columns:
        tensors = self.signatures[signature]
        feeds = {tensors.inputs[name].name: values for name, values in inputs.items()}
        return self._session.run({k: info.name for k, info in tensors.outputs.items()}, feeds)


class Versions:
    """Requests in flight hold their `Version`, so replacing `current` drops none."""

    def __init__(self, base: Path) -> None:
        self.base = base / "export" if (base / "run.json").is_file() else base
        self.current: Version | None = None
        self.failures: dict[int, str] = {}
        self._tried_as: dict[int, Any] = {}  # each version's files, when it was last loaded

    def refresh(self) -> None:
        """Switches to the highest version that loads. One whose files change is loaded again."""
        numbers = exports.versions(self.base)
        self.failures = {n: message for n, message in self.failures.items() if n in numbers}
        for number, folder in reversed(numbers.items()):
            is_current = self.current and number == self.current.number
            contents = sorted(
                (path, status.st_size, status.st_mtime_ns, status.st_ino, path.exists())
                for path in folder.rglob("*")
                if (status := path.lstat())
            )
            if self._tried_as.get(number) == contents and (is_current or number in self.failures):
                if is_current:
                    return
                continue
            self._tried_as[number] = contents
            try:
                version = Version(folder)
                # With nothing else to serve, one signature is enough to show that it works.
                first = [client_signature(version.signatures)]
                version.warm(*(version.signatures if self.current else first))
                self.current = version
            except Exception as error:  # the loader raises many kinds, and none may end the server
                cause = (str(error).strip() or type(error).__name__).splitlines()[0]
                log.warning("warning: version %d does not load: %s", number, cause)
                if is_current:  # the model that it held before stays
                    return
                self.failures = {**self.failures, number: cause}
            else:
                self.failures = {n: message for n, message in self.failures.items() if n != number}
                log.info("Serving version %d of %s", number, self.base)
                return
