"""Pre-trains once, runs every method and baseline, and scores each on test splits.

    python -m tfsumm.compare [--flagfile=F] [--source=CORPUS] --target=CORPUS --run_dir=DIR
        [--unseen=CORPUS,...] [--experiments=NAME,...] [--seeds=1,2,3]
        [--system=NAME:FLAGFILE]... [--sweep=FLAG=A,B,C]... [--against=NAME]

It writes results.json, results.md, results.csv, results.tex, report.html and predictions/ in DIR.
The same command resumes.
"""

from typing import Any

from tfsumm import command, runtime
from tfsumm.experiments.systems import CompareOptions
from tfsumm.options.train_config import TRAIN_GROUPS


def main(given: dict[str, Any]) -> None:
    runtime.start_tensorflow()
    from tfsumm.experiments.comparison import Comparison
    from tfsumm.experiments.comparison_report import write_reports

    comparison = Comparison(given)
    command.show(write_reports(comparison.run(), comparison.folder))


if __name__ == "__main__":
    usual = {"Data": "target source unseen", "Runs": "run_dir init_from seeds"}
    usual |= {"Systems": "experiments system sweep against"}
    unlisted = "report_split checker unlabelled teacher teacher_input distill_steps distill_epochs"
    command.run(__doc__, (CompareOptions, *TRAIN_GROUPS), main, usual, unlisted.split())
