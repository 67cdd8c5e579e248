"""Trains a summarizer and exports it. The same command resumes.

    python -m tfsumm.train --flagfile=t5_large.cfg --target=CORPUS --run_dir=DIR
    python -m tfsumm.train [--flagfile=F] --source=CORPUS [--target=CORPUS] --run_dir=DIR

A CORPUS is a file, a glob, a folder of train, validation and test files, tfds:NAME, or
demo:tensorflow|stdlib|numpy. With no corpus, it trains on the demo corpora.
"""

from typing import Any

from tfsumm import command, runtime
from tfsumm.data.corpus import Corpus
from tfsumm.options.train_config import TRAIN_GROUPS
from tfsumm.options.training import RunOptions
from tfsumm.storage import opening
from tfsumm.storage.run_folder import RunFolder


def main(given: dict[str, Any]) -> None:
    # Mistakes in the flags and the columns are reported before TensorFlow takes seconds to load.
    folder = RunFolder(RunOptions.pick(given).run_dir)
    config = folder.config_for(given)
    for role in () if folder.has_begun else ("source", "target"):
        if (location := getattr(config.run, role)) and not location.startswith("tfds:"):
            Corpus(location, config.read_options(role), role).refuse_missing_fields("train")
    if config.checking.is_on and config.checking.checker != "default" and "checker" in given:
        opening.check(config.checking.checker)
    runtime.start_tensorflow()
    from tfsumm.training.run import train

    with runtime.ending_at_second_signal():
        report = train(given, report=True).report
    if report:
        command.show(report)


if __name__ == "__main__":
    usual = {
        "Data": "target source target_size prompt",
        "Columns": "target_article_field target_summary_field target_encoding "
        "source_article_field source_summary_field source_encoding",
        "Model": "run_dir init_from target_style max_chars long_documents checker",
        "Training": "transfer_steps transfer_lr transfer_batch_size accumulate seed",
        "Learning from a teacher": "teacher teacher_input",
    }
    command.run(__doc__, TRAIN_GROUPS, main, usual)
