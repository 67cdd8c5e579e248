"""The teacher's pass, and the flags of distillation."""

from types import SimpleNamespace

import pytest

from tests import support
from tfsumm import api
from tfsumm.checking.checker import Checked, Sentence
from tfsumm.data.rows import Row
from tfsumm.training.setup import teacher

ROWS = [Row(n, f"article {n}") for n in range(300)]


def test_the_pass_resumes_is_not_repeated_and_teaches_only_sound_summaries(tmp_path, monkeypatch):
    asked, killed_at = [], [200]

    def summarize(articles, style):
        for article in articles:
            number = int(article.article.split()[1])
            if number in killed_at:
                raise KeyboardInterrupt
            asked.append(number)
            yield SimpleNamespace(
                text=f"s{number}",
                unsupported=["X"] * (number == 7),
                cut=number == 9,
                checked=Checked(0, [Sentence(f"s{number}", 0, "", True)] * (number == 11)),
            )

    fake = SimpleNamespace(
        summarize=summarize, parameter_count=lambda: 1, recipients=(), prompt_of=lambda _: ""
    )
    monkeypatch.setattr(teacher.Summarizer, "of_style", lambda *_, **__: fake)
    model = str(support.RELEASED / "run")
    with pytest.raises(KeyboardInterrupt):
        teacher.PseudoLabelledRows(
            teacher.ModelTeacher.trained(model, "target"), lambda: ROWS, tmp_path
        )
    (kept,) = tmp_path.iterdir()
    kept.write_bytes(kept.read_bytes()[:-9])  # the kill came within a line
    asked[:], killed_at[:] = [], []
    for _ in range(2):
        rows = list(
            teacher.PseudoLabelledRows(
                teacher.ModelTeacher.trained(model, "target"), lambda: ROWS, tmp_path
            )
        )
        assert asked == list(range(191, 300))
        assert [(r.id, r.summary) for r in rows] == [
            (n, f"s{n}") for n in range(300) if n not in (7, 9, 11)
        ]
    other = str(support.RELEASED.parent / "format-2" / "run")
    teacher.PseudoLabelledRows(
        teacher.ModelTeacher.trained(other, "target"), lambda: ROWS, tmp_path
    )
    assert len(asked) == 109 + 300


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"teacher": "t"}, "need each other"),
        ({"teacher": "t", "teacher_input": "a", "target": ""}, "--teacher needs --target"),
        ({"distill_steps": 5}, "need --teacher"),
        ({"extracts": "a", "init_from": support.RELEASED / "run"}, "--extracts cannot apply"),
        ({"rank": 2}, "cannot apply to the LSTM"),
        ({"decoder_layers": 1}, "Unknown option --decoder_layers"),
        ({"target_style": "a/b"}, "letters, digits"),
    ],
)
def test_a_flag_that_cannot_apply_is_refused(options, message, corpora, tmp_path):
    with pytest.raises(api.UserError, match=message):
        api.train(**corpora | options, run_dir=tmp_path)


@pytest.mark.parametrize(
    "true, false, is_taught", [(0, 1, False), (1, 1, False), (2, 1, True), (3, 5, True)]
)
def test_a_summary_loses_its_faulty_sentences_and_a_short_one_must_keep_most(
    true, false, is_taught
):
    facts = [f"The fox ate {n} eggs." for n in range(11, 11 + true)]
    faults = [f"It met Zorkin {n} times." for n in range(false)]
    row = Row(0, " ".join(facts), ("\n".join([*facts[:1], *faults, *facts[1:]]),))
    ((text, taught),) = teacher.GivenTeacher("none").work([row])
    assert taught == is_taught and (not taught or text.split() == row.article.split())
