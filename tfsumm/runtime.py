"""Configures the whole process. Most of it must be done before TensorFlow is imported."""

import contextlib
import ctypes
import gc
import importlib
import logging
import os
import platform
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from typing import Any

from tfsumm.errors import Interrupted, UserError

_M_MXFAST, _M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = 1, -1, -2, -3, -8
_first_user: dict[str, int] = {}


def configure() -> None:
    """Sets the defaults that docs/performance.md explains. The user's environment wins."""
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # or a process takes a whole GPU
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
            with _hiding_modules("scipy.signal", "matplotlib"):
                tensorflow = importlib.import_module("tensorflow")
            tensorflow.config.list_physical_devices()
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
    tensorflow.debugging.disable_traceback_filtering()  # it wraps every op, and slows tracing
    tensorflow.get_logger().setLevel("ERROR")
    logging.getLogger("absl").setLevel("ERROR")  # loading an export warns of unsaved gradients


def refuse_forked_child() -> None:
    """Refuses to work in a forked child.

    TensorFlow's threads do not survive a fork, so it would wait for ever.
    """
    if _first_user.setdefault("process", os.getpid()) != os.getpid():
        raise UserError(
            "tfsumm was used before this process was forked, and TensorFlow cannot run after a "
            'fork; start workers with multiprocessing.get_context("spawn"), or use threads'
        )


@contextlib.contextmanager
def sigterm_as_exception() -> Iterator[None]:
    """Lets cleaning up take place, where SIGTERM would otherwise end the process at once."""

    def interrupt(number: int, _: object) -> None:
        raise Interrupted("Stopped.", number)

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextlib.contextmanager
def ending_at_second_signal() -> Iterator[None]:
    """Acknowledges a first signal at once, and ends the process at a second one.

    Python's handlers wait for TensorFlow's op to end, which in validation can take minutes. The
    system writes each signal to a socket at once, so a thread can count them there.
    """
    ours, theirs = socket.socketpair()

    def watch() -> None:
        if ours.recv(1):
            os.write(2, b"\nStopping when the work in hand is saved. Ctrl+C again stops at once.\n")
        if second := ours.recv(1):
            os.write(2, b"\nStopped at once; the same command resumes from the last checkpoint.\n")
            os._exit(128 + second[0])
        ours.close()

    theirs.setblocking(False)
    before = signal.set_wakeup_fd(theirs.fileno())
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        theirs.close()


def collect_garbage_seldom() -> None:
    """Makes garbage collection rarer.

    Importing TensorFlow and tracing make millions of objects that live on.
    """
    gc.set_threshold(100_000, 20, 100)


@contextlib.contextmanager
def _hiding_modules(*names: str) -> Iterator[None]:
    """Keras loads these if it can, for audio and plotting helpers, in a third of its import."""
    hidden: dict[str, Any] = dict.fromkeys(set(names) - sys.modules.keys())
    sys.modules.update(hidden)
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


def _reuse_freed_memory() -> None:
    """Stops glibc from handing large tensors back to the kernel, which zeroes them again."""
    if platform.libc_ver()[0] != "glibc" or any(name.startswith("MALLOC_") for name in os.environ):
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, 1 << 30)
    mallopt(_M_TRIM_THRESHOLD, 1 << 30)
    mallopt(_M_TOP_PAD, 1 << 28)
    mallopt(_M_MXFAST, 0)  # merging these bins takes a tenth of the time to optimize a graph
    mallopt(_M_ARENA_MAX, 1)  # or what one thread has freed is no use to another
