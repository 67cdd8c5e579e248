"""Defines the option that names a Ray cluster."""

from dataclasses import dataclass

from tfsumm.options.declaration import Options, option


@dataclass(frozen=True)
class RayOptions(Options):
    """Where a long pass over documents runs."""

    ray_address: str = option(
        "",
        "HOST:PORT of a Ray cluster to summarize or check on. Its nodes need the same model files.",
    )
