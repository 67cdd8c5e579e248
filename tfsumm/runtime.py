"""Process settings that must be in place before TensorFlow is imported."""

import ctypes
import gc
import importlib
import logging
import os
import platform
import sys

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -2, -3, -8


def configure() -> None:
    """Sets the defaults that docs/performance.md explains. The user's environment wins."""
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if platform.machine() == "x86_64":
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def start_tensorflow() -> None:
    """Imports TensorFlow for a command, which owns its process and its standard error."""
    configure()
    _reuse_freed_memory()
    collect_garbage_seldom()
    # TensorFlow prints notices while it loads, before it reads its own log level.
    sys.stderr.flush()
    standard_error = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
            tensorflow = importlib.import_module("tensorflow")
            tensorflow.config.list_physical_devices()
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
    tensorflow.debugging.disable_traceback_filtering()  # it wraps every op, and slows tracing
    tensorflow.get_logger().setLevel("ERROR")
    logging.getLogger("absl").setLevel("ERROR")  # loading an export warns of unsaved gradients


def collect_garbage_seldom() -> None:
    """Importing TensorFlow and tracing make millions of objects that live on."""
    gc.set_threshold(100_000, 20, 100)


def _reuse_freed_memory() -> None:
    """Stops glibc from handing large tensors back to the kernel, which zeroes them again."""
    if platform.libc_ver()[0] != "glibc" or any(name.startswith("MALLOC_") for name in os.environ):
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, 1 << 30)
    mallopt(_M_TRIM_THRESHOLD, 1 << 30)
    mallopt(_M_TOP_PAD, 1 << 28)
    mallopt(_M_ARENA_MAX, 1)  # or what one thread has freed is no use to another
