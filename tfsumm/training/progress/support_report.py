"""Reports how many of the model's summaries a checker supports, at the end of `train`."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from tfsumm.chat import traffic
from tfsumm.checking.checker import Checked
from tfsumm.checking.opening import open_checker
from tfsumm.data.rows import Row, chunks, with_prompt
from tfsumm.errors import UserError
from tfsumm.evaluation.agreement import share_interval
from tfsumm.options.chat import is_chat, without_address
from tfsumm.progress import example
from tfsumm.storage.hub import Offline
from tfsumm.storage.trained import TrainedModel
from tfsumm.training.setup.style_fitting import StyleFitter

_TIME_SHARE = 0.1  # of the whole run
_ROWS_TOGETHER = 5
_MOST_REFERENCES = 30  # enough to show that they say what their articles do not
_LOW_SHARE = 0.75


class _Verdict(NamedTuple):
    row: Row
    text: str
    ours: Checked
    reference: Checked | None


def support_report(fitter: StyleFitter, model: TrainedModel, seconds_so_far: float) -> str:
    run, name = fitter.config.run, fitter.config.checking.checker
    deadline = time.perf_counter() + seconds_so_far * _TIME_SHARE / (1 - _TIME_SHARE)
    if is_chat(name) and name == without_address(name):
        return f"No summary was checked, as a run keeps no address; give --checker={name}@URL."
    try:
        checker = open_checker(name, model)
    except Offline:
        return f"No summary was checked, as the checker {name} could not be downloaded."
    except UserError as error:
        raise UserError(f"{error}. The model itself is trained and saved") from None
    assert checker
    role = "target" if run.target and run.target_style in model.styles else "source"
    verdicts: list[_Verdict] = []
    every = fitter.prepared.validation[role]
    with traffic.sending(
        [recipient._replace(gets_all=False) for recipient in checker.recipients], every
    ):
        for rows in chunks(every, _ROWS_TOGETHER):
            began, sources = time.perf_counter(), list(map(with_prompt, rows))
            texts = fitter.texts(model, run.style_name(role), rows)
            ours = checker.check(zip(sources, texts, strict=True))
            theirs: Iterable[Checked | None] = [None] * len(rows)
            if len(verdicts) < _MOST_REFERENCES:
                theirs = checker.check(zip(sources, [row.summary for row in rows], strict=True))
            verdicts += map(_Verdict, rows, texts, ours, theirs)
            if 2 * time.perf_counter() - began > deadline:  # as many again would pass it
                break
    return "\n".join([*_worst(verdicts), *_shares(checker.name, verdicts)])


def _worst(verdicts: list[_Verdict]) -> list[str]:
    row, text, checked, _ = min(verdicts, key=lambda verdict: verdict.ours.support)
    texts = {"summary": text}
    if checked.doubtful:
        weakest = min(checked.sentences, key=lambda verdict: verdict.support)
        texts |= {"doubtful": weakest.lead_in + weakest.text, "evidence": weakest.evidence}
    return [example(f"The least supported summary, id {row.id}", texts, 1000), ""]


def _shares(name: str, verdicts: list[_Verdict]) -> list[str]:
    count, passed = len(verdicts), sum(verdict.ours.is_supported for verdict in verdicts)
    references = [verdict.reference.is_supported for verdict in verdicts if verdict.reference]
    theirs = sum(references) / len(references)
    low, high = share_interval(passed, count)
    lines = [
        f"{name} supports {passed / count:.0%} of {count} validation summaries "
        f"(95% interval {low:.0%} to {high:.0%}), and {theirs:.0%} of {len(references)} references."
    ]
    if passed / count < _LOW_SHARE:
        lines.append(
            "That is low: do not send these summaries on unread. `summarize --report` puts the "
            "doubtful ones first. Try a larger network, or more pairs."
        )
    else:
        lines.append(
            "That does not show that the model is good. A checker passes many faulty summaries, "
            "above all of dialogues, so read twenty with `summarize --report`."
        )
    if theirs < _LOW_SHARE:
        lines.append(
            "Many references are doubted too. Read them with `check --report`: either they teach "
            "the model to say what its article does not, or this checker does not suit your text."
        )
    return lines
