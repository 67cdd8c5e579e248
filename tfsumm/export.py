"""Writes a model for another program to run, and prints the folder that it wrote.

    python -m tfsumm.export --model=RUN_DIR --export_dir=DIR
    python -m tfsumm.export --model=RUN_DIR --export_dir=DIR --format=transformers [--style=NAME]

The first writes a SavedModel for TF-Serving, in DIR/<next version>/. With --checker, it also has a
`checked` signature. The second makes DIR a checkpoint of one style, which transformers and
CTranslate2's converter open.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfsumm import command, runtime
from tfsumm.checking.opening import open_checker
from tfsumm.errors import UserError
from tfsumm.options.checking import CheckerOptions
from tfsumm.options.declaration import Options, option
from tfsumm.options.model import MODEL_HELP, OVERRIDES
from tfsumm.storage import opening


@dataclass(frozen=True)
class ExportOptions(Options):
    """What is exported, and where."""

    model: str = option("", MODEL_HELP)
    export_dir: str = option("", "The folder of numbered versions, or a new one for a checkpoint.")
    format: str = option("savedmodel", "What is written.", choices=("savedmodel", "transformers"))
    style: str = option("", "The style of a checkpoint. Default: the first that was adapted to.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.style and self.format == "savedmodel":
            raise UserError("--style needs --format=transformers; a SavedModel has every style")


def main(given: dict[str, Any]) -> None:
    command.require(given, "model", "export_dir")
    options, checker = ExportOptions.pick(given), CheckerOptions.pick(given)
    if checker.is_on and options.format != "savedmodel":
        raise UserError("--checker needs --format=savedmodel; a checkpoint holds one network")
    opening.check(options.model)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    runtime.start_tensorflow()
    from tfsumm.decoding.summarizer import Summarizer
    from tfsumm.serving import checkpoint_exporter, exporter

    model = opening.load_model(options.model).with_overrides(given)
    folder = Path(options.export_dir).expanduser()
    if options.format == "savedmodel":
        print(
            exporter.export(Summarizer(model, checker=open_checker(checker.checker, model)), folder)
        )
    else:
        style = model.style_named(options.style)
        print(checkpoint_exporter.export(model, style, options.model, folder))


if __name__ == "__main__":
    command.run(
        __doc__, (ExportOptions, CheckerOptions, *OVERRIDES), main, "model export_dir format"
    )
