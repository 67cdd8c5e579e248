"""Declares the embedded server's options."""

from dataclasses import dataclass

from tfsumm.options.declaration import Options, option


@dataclass(frozen=True)
class ServeOptions(Options):
    """The server. All but the last two have TF-Serving's names."""

    model_base_path: str = option("", "A folder of numbered exports, or a run folder.")
    model_name: str = option("tfsumm", "The name that requests use.")
    port: int = option(8500, "The gRPC port; 0 takes a free one.", low=0, high=65535)
    rest_api_port: int = option(8501, "The REST port; 0 turns REST off.", low=0, high=65535)
    rest_api_timeout_in_ms: int = option(
        30_000, "The deadline of a REST request; 0 is none.", low=0
    )
    file_system_poll_wait_seconds: float = option(
        1.0, "Look for new versions this often; 0 never.", low=0
    )
    enable_batching: bool = option(True, "Decode the rows of concurrent requests together.")
    batching_parameters_file: str = option(
        "",
        "TF-Serving's file: max_batch_size [32], batch_timeout_micros [2000], "
        "max_enqueued_batches [32].",
    )
    monitoring_config_file: str = option(
        "", "TF-Serving's file, which turns Prometheus metrics on."
    )
    host: str = option("127.0.0.1", "The address to listen on. There is no authentication.")
    max_request_bytes: int = option(32 * 2**20, "Refuse a larger request.", low=1, high=2**31 - 1)
