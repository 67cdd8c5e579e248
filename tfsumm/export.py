"""Writes a model for another program to run, and prints the folder that it wrote.

    python -m tfsumm.export --model=RUN_DIR --export_dir=DIR [--fast [--data=CORPUS]]
    python -m tfsumm.export --model=RUN_DIR --export_dir=DIR --format=transformers [--style=NAME]

The first writes a SavedModel for TF-Serving, in DIR/<next version>/. It has the model's checker, as
the `checked` signature. The second makes DIR a checkpoint of one style, which transformers
and CTranslate2's converter open.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfsumm import command, runtime
from tfsumm.data.corpus import Corpus
from tfsumm.errors import UserError
from tfsumm.options.chat import is_chat
from tfsumm.options.checking import NO_CHAT_CHECKER, VerdictOptions
from tfsumm.options.declaration import Options, option
from tfsumm.options.model import MODEL_HELP, OVERRIDES
from tfsumm.options.reading import ReadOptions
from tfsumm.storage import opening


@dataclass(frozen=True)
class ExportOptions(Options):
    """What is exported, and where."""

    model: str = option("", MODEL_HELP)
    export_dir: str = option("", "The folder of numbered versions, or a new one for a checkpoint.")
    format: str = option("savedmodel", "What is written.", choices=("savedmodel", "transformers"))
    style: str = option(
        "", "Write only this style, which then runs faster. A checkpoint has the default style."
    )
    fast: bool = option(
        False, "Write one style, with the fastest search that costs under 0.5 ROUGE-1."
    )
    data: str = option("", "Pairs for --fast to choose on. Default: the run's validation rows.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fast and self.format != "savedmodel":
            raise UserError(
                "--fast needs --format=savedmodel; a checkpoint holds no search of ours"
            )
        if self.data and not self.fast:
            raise UserError("--data needs --fast")


def main(given: dict[str, Any]) -> None:
    command.require(given, "model", "export_dir")
    options, checker = ExportOptions.pick(given), VerdictOptions.pick(given)
    if (checker.is_on or "support_threshold" in given) and options.format != "savedmodel":
        raise UserError("--checker needs --format=savedmodel; a checkpoint holds one network")
    if is_chat(checker.checker):
        raise UserError(NO_CHAT_CHECKER)
    opening.check(options.model)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    runtime.start_tensorflow()
    from tfsumm.decoding.summarizer import Summarizer
    from tfsumm.serving import checkpoint_exporter, exporter, fast_settings, validation_rows

    model = opening.load_model(options.model).with_overrides(given)
    folder, style = Path(options.export_dir).expanduser(), model.style_named(options.style)
    if options.format != "savedmodel":
        print(checkpoint_exporter.export(model, style, options.model, folder))
        return
    opened = exporter.checker_to_export(given, model, options.model)
    if options.fast:
        if options.data:
            prompt = model.styles[style].reading.prompt
            corpus = Corpus(options.data, ReadOptions.pick(given), prompt=prompt)
            rows = validation_rows.of_corpus(options.model, corpus, fast_settings.MOST_ROWS)
        else:
            rows = validation_rows.of_run(options.model, style)
        model = model.with_overrides(fast_settings.choose(model, style, rows))
    if options.fast or options.style:
        print(exporter.export(Summarizer.of_style(model, style, checker=opened), folder))
    else:
        print(exporter.export(Summarizer(model, checker=opened), folder))


if __name__ == "__main__":
    usual = {
        "Model": "model style checker support_threshold",
        "Export": "export_dir format fast data",
    }
    command.run(__doc__, (ExportOptions, VerdictOptions, ReadOptions, *OVERRIDES), main, usual)
