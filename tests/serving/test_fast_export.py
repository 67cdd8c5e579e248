"""`export --fast`."""

from types import SimpleNamespace

import pytest

from tests import support, tiny_t5
from tfsumm import api
from tfsumm.data.rows import Row
from tfsumm.serving import fast_settings

ROWS = [Row(n, "text", ("one two",)) for n in range(fast_settings.LEAST_ROWS)]


@pytest.mark.parametrize(
    ("spoiled_by_each", "expected"),
    [
        ({"half": 0, "quarter": 0, 2: 0, 1: 0}, {"read": 4, "beam_size": 1}),
        ({"half": 0, "quarter": 5, 2: 1, 1: 2}, {"read": 2, "beam_size": 2}),
        ({"half": 1, "quarter": 5, 2: 1, 1: 1}, {"read": 2}),  # the costs add up
        ({"half": 2, "quarter": 0, 2: 2, 1: 0}, {}),  # a bolder step that passes does so by luck
    ],
)
def test_it_keeps_the_fastest_settings_within_half_a_point(spoiled_by_each, expected, monkeypatch):
    """A spoiled row loses 67 points, so two of 200 are too many."""
    model, clock = tiny_t5.random_model().with_overrides({"beam_size": 4, "shortlist": 100}), [0.0]
    most = model.options.max_enc_steps

    def of_style(tried, _):
        read, beam = round(most / tried.options.max_enc_steps), tried.decode.beam_size
        spoiled = sum(
            spoiled_by_each.get(k, 0) for k in ({2: "half", 4: "quarter"}.get(read), beam)
        )

        def summarize(rows, _):
            clock[0] += beam / read
            return [
                SimpleNamespace(text="one x y z" if r.id < spoiled else "one two") for r in rows
            ]

        return SimpleNamespace(summarize=summarize)

    monkeypatch.setattr(fast_settings.Summarizer, "of_style", of_style)
    monkeypatch.setattr(fast_settings.time, "process_time", lambda: clock[0])
    chosen = fast_settings.choose(model, "target", ROWS)
    if "max_enc_steps" in chosen:
        chosen["read"] = round(most / chosen.pop("max_enc_steps"))
    assert chosen == expected


def test_with_too_few_rows_it_says_so_and_changes_no_summary(model, tmp_path):
    done = support.run_here(
        "export", model=support.RELEASED / "run", export_dir=tmp_path, fast=True
    )
    assert "too few to tell" in done.stderr
    exported, articles = api.load(tmp_path), support.random_articles(0, 4)
    assert exported.styles == ("target",)
    assert [s.text for s in exported.summarize(articles)] == [
        s.text for s in model.summarize(articles)
    ]
