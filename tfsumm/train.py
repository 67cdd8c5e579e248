"""Trains a summarizer and exports it. The same command resumes.

    python -m tfsumm.train --flagfile=t5_base.cfg --target=CORPUS --run_dir=DIR
    python -m tfsumm.train [--flagfile=F] --source=CORPUS [--target=CORPUS] --run_dir=DIR

A CORPUS is a file, a glob, a folder of train, validation and test files, tfds:NAME, or
demo:tensorflow|stdlib|numpy. With no corpus, it trains on the demo corpora.
"""

from typing import Any

from tfsumm import command, runtime
from tfsumm.options.train_config import TRAIN_GROUPS
from tfsumm.options.training import RunOptions
from tfsumm.storage import opening
from tfsumm.storage.run_folder import RunFolder


def main(given: dict[str, Any]) -> None:
    config = RunFolder(RunOptions.pick(given).run_dir).config_for(given)  # flag errors come at once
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
        "Data": "target source article_field summary_field encoding target_size prompt",
        "Model": "run_dir init_from target_style max_chars long_documents checker",
        "Training": "transfer_steps transfer_lr transfer_batch_size accumulate seed",
        "Learning from a teacher": "teacher teacher_input",
    }
    command.run(__doc__, TRAIN_GROUPS, main, usual)
