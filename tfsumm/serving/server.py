"""Runs the embedded server: it loads, listens, watches for new versions, and drains."""

import asyncio
import contextlib
import gc
import logging
import signal
from pathlib import Path

import grpc
from aiohttp import web
from grpc_health.v1 import health, health_pb2_grpc

from tfsumm.errors import UserError
from tfsumm.serving import monitoring, rest_api
from tfsumm.serving.batching import Batcher
from tfsumm.serving.grpc_api import Servicer
from tfsumm.serving.service import Service
from tfsumm.serving.settings import ServeOptions
from tfsumm.serving.versions import Version, Versions

log = logging.getLogger(__name__)

# Together they are under the 30 seconds after which Kubernetes kills a process.
_DRAIN_SECONDS, _ANSWERING_SECONDS = 25, 3


async def serve(options: ServeOptions) -> None:
    """Runs until SIGTERM or SIGINT, and then answers every request that it has accepted."""
    versions, batcher = Versions(Path(options.model_base_path).expanduser()), Batcher(options)
    metrics_path = monitoring.metrics_path(options.monitoring_config_file)
    if metrics_path and not options.rest_api_port:
        raise UserError("--monitoring_config_file needs --rest_api_port, where the metrics are")
    versions.refresh()
    if versions.current is None:
        raise UserError(f"{versions.base} holds no numbered export that loads")
    service = Service(options.model_name, versions, batcher)
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    # Without so_reuseport, a second server on the same port is an error and not a silent share.
    limits = [("grpc.max_receive_message_length", options.max_request_bytes)]
    limits += [("grpc.so_reuseport", 0)]
    server = grpc.aio.server(options=limits)
    Servicer(service, options.max_request_bytes).add_to(server)
    probes = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(probes, server)
    host = f"[{options.host}]" if ":" in options.host else options.host
    try:
        port = server.add_insecure_port(f"{host}:{options.port}")
    except RuntimeError:
        raise UserError(f"Cannot listen on {host}:{options.port}; is the port in use?") from None
    drain = rest_api.Drain()
    timeout = options.rest_api_timeout_in_ms / 1000 or None
    app = rest_api.application(service, options.max_request_bytes, drain, metrics_path, timeout)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, handler_cancellation=True)
    await runner.setup()
    if options.rest_api_port:
        await web.TCPSite(runner, options.host, options.rest_api_port).start()
        address = f"{host}:{options.rest_api_port}"
        log.info("REST on http://%s/v1/models/%s", address, options.model_name)
    await server.start()
    log.info("gRPC on %s:%d", host, port)

    tasks = [asyncio.create_task(batcher.run()), asyncio.create_task(_warm(versions.current))]
    if options.file_system_poll_wait_seconds:
        tasks.append(asyncio.create_task(_watch(versions, options.file_system_poll_wait_seconds)))
    await stopping.wait()
    log.info("Finishing the requests in flight")
    await probes.enter_graceful_shutdown()
    for site in runner.sites:
        await site.stop()
    # aiohttp's own shutdown stops reading, so a request that is still uploading would hang.
    answering = asyncio.create_task(drain.finish(_DRAIN_SECONDS + _ANSWERING_SECONDS))
    await batcher.drain(_DRAIN_SECONDS)
    await asyncio.gather(server.stop(_ANSWERING_SECONDS), answering)
    await runner.cleanup()
    for task in tasks:
        task.cancel()


async def _warm(version: Version) -> None:
    """Warms the signatures that the start left cold, while the server answers on the others."""
    for signature in version.signatures:
        await asyncio.to_thread(version.warm, signature)


async def _watch(versions: Versions, seconds: float) -> None:
    while True:
        serving = id(versions.current)
        with contextlib.suppress(OSError):  # a folder changed while it was being listed
            await asyncio.to_thread(versions.refresh)
        await asyncio.sleep(seconds)
        if id(versions.current) != serving:
            gc.collect()  # the old version's graph is full of cycles
