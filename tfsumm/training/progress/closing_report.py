"""Builds what `train` prints at the end: sample summaries, and scores beside a baseline or a
teacher.
"""

import dataclasses
import logging
import time
from pathlib import Path
from typing import Any

from tfsumm.data.rows import Row
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.errors import UserError
from tfsumm.evaluation import baselines, metrics, scoring, tables
from tfsumm.evaluation.scoring import selection_score
from tfsumm.evaluation.unsupported_words import unsupported_share
from tfsumm.options.chat import is_chat
from tfsumm.options.training import GIVEN_TEACHER
from tfsumm.progress import example
from tfsumm.storage import arrays, opening, seen, trained
from tfsumm.storage.run_folder import FINAL, INITIAL
from tfsumm.storage.trained import TrainedModel
from tfsumm.training.finishing import Finisher, row_count
from tfsumm.training.phases import Phase
from tfsumm.training.setup import teacher
from tfsumm.training.setup.corpora import open_corpus, rows_to_test

log = logging.getLogger(__name__)

_SAMPLES = 3
_WARM_UP_ROWS = 2


def warn_of_poor_results(finisher: Finisher, phases: list[Phase]) -> None:
    """Says if the target was not learned, or if the model loses to the lead baseline."""
    best = finisher.folder.best
    kept = [arrays.load_metadata(best(p.name))["step"] for p in phases if "target" in p.judged_on]
    if kept and not any(kept):
        log.warning(
            "warning: the target style is the starting model, unchanged: no later checkpoint "
            "validated better%s. Try more --transfer_steps or another --transfer_lr",
            " and kept the source within --source_tolerance" * phases[-1].interleaves,
        )
    for role, ours in arrays.load_metadata(best(FINAL)).get("rouge", {}).items():
        lead = scoring.lead_scores(finisher.fitter.prepared.validation[role])
        theirs = selection_score(lead)
        shown = f"on the {role}'s validation rows, mean ROUGE is {ours:.1f}"
        against = f"{theirs:.1f} for the first sentences ({lead['baseline']})"
        if ours < theirs and role != "extract":
            log.warning("warning: the model loses to a baseline: %s, and %s", shown, against)
        else:
            log.info("In the end, %s, and %s", shown, against)


def what_was_kept(finisher: Finisher, phases: list[Phase]) -> str:
    """Names the step that each phase kept, and counts the pairs that trained and validated."""
    prepared, run, lines = finisher.fitter.prepared, finisher.fitter.config.run, []
    for phase in phases:
        step = arrays.load_metadata(finisher.folder.best(phase.name))["step"]
        lines.append(f"The {phase.name} phase kept step {step} of {phase.steps}.")
    for role in (role for role in ("source", "target") if role in prepared.examples):
        trained_on, validated = row_count(prepared, role, run), len(prepared.validation[role])
        lines.append(f"Of the {role}, {trained_on:,} pairs trained and {validated:,} validated.")
    return "\n".join(lines)


def closing_report(finisher: Finisher, phases: list[str], final: TrainedModel) -> str:
    run = finisher.fitter.config.run
    if run.teacher not in ("", GIVEN_TEACHER) and not is_chat(run.teacher):
        return _beside_teacher(finisher, final)
    if run.method == "joint":
        return _by_corpus(finisher, "joint", final)
    if "transfer" not in phases:
        return _by_corpus(finisher, "taught" if run.teacher else "source only", final)
    before = [INITIAL] * bool(run.init_from) + phases[: phases.index("transfer")]
    has_source = bool(before and run.source)
    unadapted = trained.load_best(finisher.folder.best(before[-1])) if has_source else None
    return _by_corpus(finisher, "adapted", final, unadapted)


def _rows(finisher: Finisher, role: str) -> list[Row]:
    """Returns the validation rows to report on.

    There are none if the starting model was trained on them all.
    """
    config = finisher.fitter.config
    if config.run.report_split != "test":
        return finisher.fitter.prepared.validation[role]
    corpus = open_corpus(config, role, finisher.fitter.prepared.start)
    return rows_to_test(corpus, seen.read(finisher.folder.path))


def _fitted_to(finisher: Finisher, model: TrainedModel, role: str) -> TrainedModel:
    """Fits `model`'s source style to `role`, in the same way as the run's own model was fitted."""
    fitter = finisher.fitter
    if role not in finisher.adapted_roles(fitter.prepared.start):
        return model
    start = fitter.prepared.start.styles[fitter.config.run.style_name(role)]
    unfitted = dataclasses.replace(model, styles=model.styles | {"source": start})
    return fitter.fit(unfitted, role, "source")[0]


def _by_corpus(
    finisher: Finisher, label: str, final: TrainedModel, unadapted: TrainedModel | None = None
) -> str:
    run = finisher.fitter.config.run
    roles = [role for role in ("source", "target") if getattr(run, role)]
    header, lines = [f"ROUGE-1 / 2 / Lsum, {run.report_split}"], []
    systems = ["lead", *["source only"] * bool(unadapted), label]
    scores: dict[str, list[str]] = {name: [] for name in systems}
    for role in roles:
        name, rows = Path(getattr(run, role)).name, _rows(finisher, role)
        header.append(f"{role}: {name}")
        if not rows:
            for cells in scores.values():
                cells.append("trained on")
            continue
        outputs = {"lead": scoring.baseline_outputs(baselines.fitting_lead(rows), rows)}
        if unadapted:
            texts = finisher.fitter.texts(_fitted_to(finisher, unadapted, role), "source", rows)
            outputs["source only"] = list(map(metrics.Output, texts))
        model, style = final, run.style_name(role)
        if style not in final.styles:  # the run has stopped short of learning the target
            model, style = _fitted_to(finisher, final, role), "source"
        outputs[label] = list(map(metrics.Output, finisher.fitter.texts(model, style, rows)))
        for system, system_outputs in outputs.items():
            scores[system].append(_rouge(rows, system_outputs))
        lines += _samples(name, rows, outputs)
    return "\n".join([*lines, tables.table(header, [[k, *v] for k, v in scores.items()])])


def _beside_teacher(finisher: Finisher, student: TrainedModel) -> str:
    run = finisher.fitter.config.run
    if not (rows := _rows(finisher, "target")):
        return "No test row to score: the teacher or the starting model was trained on them all"
    outputs = {"lead": scoring.baseline_outputs(baselines.fitting_lead(rows), rows)}
    table: list[list[Any]] = [["lead", _rouge(rows, outputs["lead"]), None, None, None]]
    summarizers = {"student": finisher.fitter.pool.get(student)}
    try:
        summarizers = {"teacher": Summarizer(opening.load_model(run.teacher)), **summarizers}
    except UserError:  # a run that has the teacher's summaries needs it no more
        table.append(["teacher", "not found", None, None, None])
    for name, summarizer in summarizers.items():
        style = teacher.style_of(summarizer.trained, run.target_style)
        scoring.model_outputs(summarizer, rows[:_WARM_UP_ROWS], style)
        began = time.perf_counter()
        outputs[name] = system_outputs = scoring.model_outputs(summarizer, rows, style)
        speed = len(rows) / (time.perf_counter() - began)
        size = 4e-6 * summarizer.trained.parameter_count()
        table.append(
            [
                name,
                _rouge(rows, system_outputs),
                unsupported_share(rows, system_outputs),
                speed,
                size,
            ]
        )
    header = [f"{len(rows)} {run.report_split} rows", "ROUGE-1 / 2 / Lsum", "unsupported_share"]
    header += ["documents a second", "MB"]
    return "\n".join([*_samples(Path(run.target).name, rows, outputs), tables.table(header, table)])


def _rouge(rows: list[Row], outputs: list[metrics.Output]) -> str:
    by_row = metrics.rouge_by_row(rows, [output.text for output in outputs])
    return tables.rouge_triple({kind: values.mean() for kind, values in by_row.items()})


def _samples(name: str, rows: list[Row], outputs: dict[str, list[metrics.Output]]) -> list[str]:
    lines = []
    for index in range(0, len(rows), -(-len(rows) // _SAMPLES)):
        texts = {"article": rows[index].article, "reference": rows[index].summary}
        texts |= {
            name: system_outputs[index].text
            for name, system_outputs in outputs.items()
            if name != "lead"
        }
        lines += [example(f"{name}, id {rows[index].id}", texts), ""]
    return lines
