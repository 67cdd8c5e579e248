"""Finds the devices and machines that a run trains on."""

import contextlib
import functools
import json
import logging
import os
from pathlib import Path

import tensorflow as tf

from tfsumm.errors import UserError

log = logging.getLogger(__name__)

_NVIDIA_GPUS, _PROCESSORS = Path("/proc/driver/nvidia/gpus"), Path("/proc/cpuinfo")
# A process keeps its strategy for all its runs. A second one on the same devices would number its
# collective ops from the start again, and they would clash with the first one's.
_across_devices = functools.cache(tf.distribute.MirroredStrategy)
_across_workers = functools.cache(tf.distribute.MultiWorkerMirroredStrategy)


class Cluster:
    """All visible GPUs, or the CPU; with several workers in TF_CONFIG, those of every worker."""

    def __init__(self) -> None:
        # For tests, which must mirror across devices where there is no GPU.
        cpu_devices = int(os.environ.get("TFSUMM_TEST_CPU_DEVICES", 1))
        gpus = tf.config.list_physical_devices("GPU")
        with contextlib.suppress(RuntimeError):  # TensorFlow has started, and keeps its devices
            if cpu_devices > 1 and not gpus:
                copies = [tf.config.LogicalDeviceConfiguration()] * cpu_devices
                cpu = tf.config.list_physical_devices("CPU")[0]
                tf.config.set_logical_device_configuration(cpu, copies)
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        if not gpus and not hidden and any(_NVIDIA_GPUS.glob("*")):
            log.warning(
                "warning: this machine has an NVIDIA GPU that TensorFlow cannot use, so training "
                "is on the CPU; install tfsumm's `gpu` extra"
            )
        self.workers = _worker_count()
        if self.workers > 1:
            self.strategy = _across_workers()
            self.is_chief = bool(self.strategy.extended.should_checkpoint)
        else:
            devices = tf.config.list_logical_devices("GPU" if gpus else "CPU")
            self.strategy = _across_devices(tuple(devices if gpus else devices[:cpu_devices]))
            self.is_chief = True
        self._sum = tf.function(self._sum_over_replicas, autograph=False)

    def devices(self) -> str:
        local_devices = ", ".join(
            d.partition("device:")[2] for d in self.strategy.extended.worker_devices
        )
        others = f" and the devices of {self.workers - 1} more worker(s)"
        return local_devices if self.workers == 1 else local_devices + others

    def any(self, value: bool = False) -> bool:
        """Waits for every worker, and tells whether any passed True."""
        return value if self.workers == 1 else bool(self._sum(tf.constant(float(value))) > 0)

    def _sum_over_replicas(self, value: tf.Tensor) -> tf.Tensor:
        return self.strategy.reduce("sum", self.strategy.run(tf.identity, args=(value,)), axis=None)


def has_bfloat16() -> bool:
    """Returns whether the devices support bfloat16.

    Emulated, it is many times slower than float32.
    """
    if gpus := tf.config.list_physical_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        return all(
            device_details.get("compute_capability", (0, 0)) >= (8, 0) for device_details in details
        )
    uses_onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1"
    return uses_onednn and _PROCESSORS.is_file() and "avx512_bf16" in _PROCESSORS.read_text()


def _worker_count() -> int:
    try:
        jobs = json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster", {})
        return max(len(jobs.get("chief", ())) + len(jobs.get("worker", ())), 1)
    except (ValueError, AttributeError, TypeError) as error:
        raise UserError(f"TF_CONFIG is not a JSON description of a cluster ({error})") from None
