"""What a model records of each run that trained it."""

import datetime
from typing import Any

from tfsumm import files
from tfsumm.evaluation.metrics import REPORTED
from tfsumm.options.training import RunOptions
from tfsumm.training.preparation import Prepared


def entry(
    run: RunOptions, prepared: Prepared, role: str, measures: dict[str, float], phases: list[str]
) -> dict[str, Any]:
    """It goes into exports, so it has no path and no text of the user's."""
    method = run.method if role == "target" or run.method == "joint" else "pretrain"
    found = {
        "style": run.style_name(role),
        "corpus": files.public_name(getattr(run, role)),
        "rows": len(prepared.examples[role]),
        "date": datetime.date.today().isoformat(),
        "method": method if phases else "search settings alone",
        "started_from": files.public_name(run.init_from) or None,
        "validation_rows": len(prepared.validation[role]),
        "validation": {kind: round(measures[kind], 2) for kind in REPORTED},
    }
    if role == "target" and "distill" in phases:
        taught = len(prepared.examples["taught"])
        found |= {"teacher": files.public_name(run.teacher), "taught_rows": taught}
    return found
