"""Serves the newest export in a folder over TF-Serving's gRPC and REST APIs.

python -m tfsumm.serve --model_base_path=DIR [--port=8500] [--rest_api_port=8501]
"""

import asyncio
from typing import Any

from tfsumm import command, runtime
from tfsumm.serving.settings import ServeOptions


def main(given: dict[str, Any]) -> None:
    command.require(given, "model_base_path")
    runtime.start_tensorflow()
    from tfsumm.serving.server import serve

    asyncio.run(serve(ServeOptions.pick(given)))


if __name__ == "__main__":
    usual = {"Server": "model_base_path port rest_api_port host"}
    command.run(__doc__, (ServeOptions,), main, usual)
