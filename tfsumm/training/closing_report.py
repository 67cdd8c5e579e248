"""What `train` prints in the end: sample summaries, and scores beside a baseline or a teacher."""

import time
from pathlib import Path
from typing import Any

from tfsumm.data.rows import Row
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.errors import UserError
from tfsumm.evaluation import baselines, metrics, scoring, tables
from tfsumm.evaluation.support import unsupported_share
from tfsumm.storage import opening, seen
from tfsumm.storage.trained import TrainedModel
from tfsumm.training import teacher
from tfsumm.training.corpora import open_corpus
from tfsumm.training.finishing import Finisher

_SAMPLES = 3
_WARM_UP_ROWS = 2


def closing_report(finisher: Finisher, phases: list[str], final: TrainedModel) -> str:
    run = finisher.config.run
    if run.teacher:
        return _beside_teacher(finisher, final)
    if run.method == "joint":
        return _by_corpus(finisher, {"joint": final})
    if "transfer" not in phases:
        return _by_corpus(finisher, {"source only": final})
    before = [opening.INITIAL] * bool(run.init_from) + phases[: phases.index("transfer")]
    models = {"source only": finisher.tuned(before[-1])} if before and run.source else {}
    return _by_corpus(finisher, models | {"transferred": final})


def _rows(finisher: Finisher, role: str) -> list[Row]:
    """There are none if the model that the run started from was trained on them all."""
    if finisher.config.run.report_split != "test":
        return finisher.prepared.validation[role]
    rows = scoring.scorable_rows(open_corpus(finisher.config, role), "test")
    was_seen = seen.among(seen.read(finisher.folder.path), rows)
    return [row for row, was in zip(rows, was_seen, strict=True) if not was]


def _by_corpus(finisher: Finisher, models: dict[str, TrainedModel]) -> str:
    run = finisher.config.run
    roles = [role for role in ("source", "target") if role in finisher.prepared.examples]
    header, lines = [f"ROUGE-1 / 2 / Lsum, {run.report_split}"], []
    scores: dict[str, list[str]] = {name: [] for name in ("lead", *models)}
    for role in roles:
        name, rows = Path(getattr(run, role)).name, _rows(finisher, role)
        header.append(f"{role}: {name}")
        if not rows:
            for cells in scores.values():
                cells.append("trained on")
            continue
        outputs = {"lead": scoring.baseline_outputs(baselines.fitting_lead(rows), rows)}
        for system, model in models.items():
            style = "source" if system == "source only" else run.style_name(role)
            style = style if style in model.styles else model.style_named(None)
            outputs[system] = scoring.model_outputs(finisher.pool.get(model), rows, style)
        for system, found in outputs.items():
            scores[system].append(_rouge(rows, found))
        lines += _samples(name, rows, outputs)
    return "\n".join([*lines, tables.table(header, [[k, *v] for k, v in scores.items()])])


def _beside_teacher(finisher: Finisher, student: TrainedModel) -> str:
    run = finisher.config.run
    if not (rows := _rows(finisher, "target")):
        return "No test row to score: the teacher or the starting model was trained on them all"
    outputs = {"lead": scoring.baseline_outputs(baselines.fitting_lead(rows), rows)}
    table: list[list[Any]] = [["lead", _rouge(rows, outputs["lead"]), None, None, None]]
    summarizers = {"student": finisher.pool.get(student)}
    try:
        summarizers = {"teacher": Summarizer(opening.load_model(run.teacher)), **summarizers}
    except UserError:  # a run that has the teacher's summaries needs it no more
        table.append(["teacher", "not found", None, None, None])
    for name, summarizer in summarizers.items():
        style = teacher.style_of(summarizer.trained, run.target_style)
        scoring.model_outputs(summarizer, rows[:_WARM_UP_ROWS], style)
        began = time.perf_counter()
        outputs[name] = found = scoring.model_outputs(summarizer, rows, style)
        speed = len(rows) / (time.perf_counter() - began)
        size = 4e-6 * summarizer.trained.parameter_count()
        table.append([name, _rouge(rows, found), unsupported_share(rows, found), speed, size])
    header = [f"{len(rows)} {run.report_split} rows", "ROUGE-1 / 2 / Lsum", "unsupported_share"]
    header += ["documents a second", "MB"]
    return "\n".join([*_samples(Path(run.target).name, rows, outputs), tables.table(header, table)])


def _rouge(rows: list[Row], outputs: list[metrics.Output]) -> str:
    by_row = metrics.rouge_by_row(rows, [output.text for output in outputs])
    return tables.rouge_triple({kind: values.mean() for kind, values in by_row.items()})


def _samples(name: str, rows: list[Row], outputs: dict[str, list[metrics.Output]]) -> list[str]:
    lines = []
    for index in range(0, len(rows), -(-len(rows) // _SAMPLES)):
        texts = {"article": rows[index].article[:150] + " ...", "reference": rows[index].summary}
        texts |= {
            system: found[index].text for system, found in outputs.items() if system != "lead"
        }
        lines += [f"{name}, id {rows[index].id}"]
        lines += [f"  {label + ':':13}{' '.join(text.split())}" for label, text in texts.items()]
        lines.append("")
    return lines
