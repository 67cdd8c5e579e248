"""Writes a model as a SavedModel for TF-Serving, in DIR/<next version>/, and prints that folder.

python -m tfsumm.export --model=RUN_DIR --export_dir=DIR
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfsumm import command, runtime
from tfsumm.config import MODEL_HELP, OVERRIDES, SETTLED
from tfsumm.options import Options, option
from tfsumm.storage import opening
from tfsumm.storage.opening import load_model


@dataclass(frozen=True)
class ExportOptions(Options):
    """What is exported, and where."""

    model: str = option("", MODEL_HELP)
    export_dir: str = option("", "The folder of numbered versions.")


def main(given: dict[str, Any]) -> None:
    command.require(given, "model", "export_dir")
    options = ExportOptions.pick(given)
    opening.check(options.model)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    runtime.start_tensorflow()
    from tfsumm.decoding.summarizer import Summarizer
    from tfsumm.serving.exporter import export

    summarizer = Summarizer(load_model(options.model).with_overrides(given))
    print(export(summarizer, Path(options.export_dir).expanduser()))


if __name__ == "__main__":
    command.run(__doc__, (ExportOptions, *OVERRIDES), main, "model export_dir", SETTLED)
