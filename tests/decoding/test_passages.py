"""Long summaries, written passage by passage."""

import itertools
import json
import logging
import random
import re

import pytest
import tensorflow as tf

from tests import support, tiny_t5
from tfsumm import api
from tfsumm.data.rows import Row
from tfsumm.decoding.reading import passages
from tfsumm.decoding.reading.selection import SCORER_SIZE
from tfsumm.errors import UserError
from tfsumm.serving.versions import Version
from tfsumm.text.layout import heading_hash
from tfsumm.training.setup import alignment, reference_form

STYLE = support.style("sentence", 0, 40, 1.0, passage_bytes=60, most_passages=50)


def cut(document, size=100, most=1000, scorer=None):
    scorer = tf.zeros(SCORER_SIZE) if scorer is None else scorer
    found = passages.cutter()(tf.constant(document), scorer, tf.constant(size), tf.constant(most))
    texts = [each.decode() for each in found.text.numpy()]
    return texts, list(zip(found.start.numpy(), found.end.numpy(), strict=True))


@pytest.mark.parametrize("seed", range(12))
def test_passages_cover_any_document_in_order_and_none_is_long(seed):
    dice = random.Random(seed)
    words = dice.choice(
        [["rain", "Ørsted", "fell."], ["no", "stops"], ["雨", "。"], ["\nAnn:", "so."]]
    )
    document = dice.choice([" ", ""]).join(dice.choices(words, k=dice.randint(1, 900))).strip()
    texts, spans = cut(document, 300)
    assert spans[0][0] == 0 and spans[-1][1] == len(document)
    for (start, end), (next_start, next_end) in itertools.pairwise(spans):
        assert start <= next_start < end < next_end
    for text, (start, end) in zip(texts, spans, strict=True):
        assert "".join(text.split()).endswith("".join(document[start:end].split())[-5:])
        assert end - start < 1600


def test_a_passage_starts_at_a_turn_and_has_the_turn_before_and_the_opening():
    turns = [f"{who}: This is turn {n}. It goes on." for n, who in enumerate(["Ann", "Bob"] * 6)]
    texts, _ = cut("\n".join(turns))
    assert len(texts) == 4 and all(text.startswith("Ann: This is turn 0.") for text in texts[1:])
    assert texts[2].endswith("Bob: It goes on.\n---\n" + "\n".join(turns[6:9]))
    assert "... early ..." in texts[1] and "... late ..." in texts[3]


def test_of_a_very_long_document_only_the_best_passages_are_read():
    document = " ".join(
        "It cost 40 pounds." if n in (70, 150) else "It rained a bit." for n in range(200)
    )
    texts, _ = cut(document, most=2, scorer=tf.one_hot(15, SCORER_SIZE))  # it likes digits
    assert [text.partition("---")[2].count("40 pounds") for text in texts] == [1, 1]


def test_a_sentence_is_taught_with_its_passage_and_not_at_all_if_none_supports_it(caplog):
    rows = [Row(n, row["article"], (row["summary"],)) for n, row in enumerate(support.visits(5))]
    style = reference_form.by_passages(STYLE, rows, 40)
    assert style.format.heading_hashes == tuple(map(heading_hash, ("FIRST", "LAST")))
    assert style.format.gaps[:2] == ("\n\n", "\n")
    article = "Bob: Take six hundred milligrams of aspirin for the pain.\n" + rows[0].article
    unsaid = ["Take 650 mg of aspirin.", "Take aspirin from Zorkin.", "She denies any surgery."]
    row = Row(
        0, article, (" ".join(["Take 600 mg of aspirin.", *unsaid]) + "\n" + rows[0].summary,)
    )
    with caplog.at_level(logging.INFO):
        examples = list(alignment.Aligner(style, rows).examples([row], "target"))
    assert "50% of the summaries' 6 sentences" in caplog.text and unsaid[1] in caplog.text
    assert (
        examples[0].summary.startswith("Take 600 mg of aspirin.") and "six" in examples[0].excerpt
    )
    assert examples[-1].summary == "Last:\n" + row.summary.rpartition("\n")[2]
    assert not any(text in each.summary for each in examples for text in unsaid)
    assert {each.article for each in examples} == {article}


@pytest.mark.parametrize(
    "unsaid",
    [
        "The patient agrees with the plan, and with the treatment.",
        "The left knee is swollen.",
        "Hypertension.",
    ],
)
def test_small_words_a_likeness_or_the_other_side_place_no_sentence(unsaid):
    talk = "Bob: The patient came with a hyperextension, and the right knee is swollen."
    pair = (talk, ("The patient agrees with the plan, and with the treatment.",))
    aligner = alignment.Aligner(STYLE, [Row(n, *pair) for n in range(3)])
    chat = "Ann: The patient and I came with the bus, at noon.\n" * 2
    found = aligner.aligned(Row(0, chat + talk, (f"The right knee is swollen. {unsaid}",)))
    assert (found.placed, found.unplaced) == (1, [unsaid])


def test_a_style_keeps_its_headings_by_hash_and_none_of_their_text():
    plan = "Zelda Quint:\nCured Today: Take the aspirin.\nPulse: It is low.\nPLAN\nRest."
    pairs = [Row(n, "Take aspirin, for your pulse.", (plan,)) for n in range(3)]
    style = reference_form.by_passages(STYLE, pairs, 40)
    assert style.format.run_in_hashes == (heading_hash("Cured Today"),)
    assert style.format.heading_forms == ("{title}:", "{capitals}")
    assert not re.search("(?i)zelda|quint|cured|plan", json.dumps(style.metadata()))
    names = ["".join(each) for each in itertools.product(support.SYLLABLES, repeat=5)]
    assert sum(heading_hash(name) == style.format.heading_hashes[0] for name in names) > 10


def test_an_item_is_taught_with_its_lead_in():
    note = "She came today. She firmly denies:\n- Fever.\n- Chills.\nShe left.\nStop:\n1. Aspirin."
    sentences = reference_form.sentences_of(note, [])
    assert reference_form.as_target(sentences[2:], note) == (
        "She firmly denies:\n- Chills.\nShe left.\nStop:\n1. Aspirin."
    )


def test_auto_takes_passages_only_where_references_are_long_and_can_be_placed(tmp_path):
    def way(name, summary_of):
        rows = [" ".join(row["article"] for row in support.stories(14, seed=n)) for n in range(6)]
        path = support.write_rows(
            tmp_path / f"{name}.jsonl", [{"article": a, "summary": summary_of(a)} for a in rows]
        )
        given = {"init_from": str(tiny_t5.checkpoint()), "target": str(path), "max_enc_steps": 60}
        prepared, _ = support.prepare(given | {"run_dir": str(tmp_path / name)})
        return prepared.start.styles["target"].reading.strategy

    assert way("long", lambda article: article) == "passages"
    assert way("short", lambda article: article[:80]) != "passages"
    assert way("unsaid", lambda article: article[::-1]) != "passages"


def test_by_passages_eval_size_counts_passages(tmp_path):
    path = support.write_rows(tmp_path / "visits.jsonl", support.visits(100))
    given = {"init_from": str(tiny_t5.checkpoint()), "target": str(path), "max_enc_steps": 50}
    given |= {"run_dir": str(tmp_path / "run"), "eval_size": 10, "long_documents": "passages"}
    prepared, _ = support.prepare(given)
    assert len(prepared.validation["target"]) == 5  # each has two passages


def test_a_model_that_has_not_learned_passages_cannot_be_told_to_use_them():
    with pytest.raises(UserError, match="has not learned to write by passages"):
        api.load(tiny_t5.checkpoint(), long_documents="passages")


RELEASED = support.RELEASED.parent / "format-4" / "passages"


def test_a_released_run_and_its_export_write_as_they_did_with_their_sources(tmp_path):
    expected = json.loads((RELEASED / "expected.json").read_text())
    articles, texts = expected["articles"], [text for text, _ in expected["target"]]
    found = api.load(RELEASED / "run").summarize(articles)
    assert [each.text for each in found] == texts
    for article, summary in zip(articles[:3], found, strict=False):
        assert [
            each["text"] in article[each["start"] : each["end"]] for each in summary.sources
        ] == [True] * 2

    export, styles = Version(RELEASED / "run" / "export" / "1"), ["source", *[""] * 4]
    served = export.run("sources", {"article": articles, "style": styles})
    assert [text.decode() for text in served["summary"]][1:] == texts[1:]
    assert served["starts"][1].tolist()[:2] == [each["start"] for each in found[1].sources]
    assert set(served["sentences"][[0, 4]].ravel()) == {b""} and set(
        served["ends"][[0, 4]].ravel()
    ) == {-1}
    lengths = {"min_length": [0] * 5, "max_length": [0, 0, 12, 0, 0]}
    detailed = export.run("detailed", {"article": articles, "style": styles, **lengths})
    assert detailed["summary"][1].tolist() == [texts[1].encode(), b"", b"", b""]
    assert 0 < detailed["length"][2, 0] <= 12 and detailed["summary"][2, 0].endswith(b".")
    support.assert_stock_ops(RELEASED / "run" / "export" / "1")
    done = support.run_here(
        "export", status=2, model=RELEASED / "run", format="transformers", export_dir=tmp_path
    )
    assert "passage by passage" in done.stderr


@pytest.mark.release
def test_it_works_with_a_prompt_a_teacher_the_self_critic_term_and_a_checkers_export(tmp_path):
    def written(name, seed):
        rows = [
            row | {"kind": "note"} for row in support.visits(12, ("Speaker 1", "Speaker 2"), seed)
        ]
        return support.write_rows(tmp_path / f"{name}.jsonl", rows)

    checker, run = support.RELEASED.parent / "format-3" / "checker" / "run", tmp_path / "run"
    given = {
        "init_from": RELEASED / "run",
        "target": written("mine", 7),
        "prompt": "{kind}",
        "checker": "none",
    }
    given |= {"teacher": RELEASED / "run", "teacher_input": written("archive", 8), "run_dir": run}
    steps = {
        "transfer_steps": 2,
        "eta_start": 0.5,
        "eta_end": 0.5,
        "accumulate": 1,
        "transfer_lr": 1e-5,
    }
    done = support.run_here("train", **given, **steps)
    assert re.search(r"taught: [1-9]\d*% of the summaries'", done.stderr)
    given = {"model": run, "input": written("new", 9), "checker": checker}
    rows = support.json_lines(
        support.run_here("summarize", report=tmp_path / "r.html", **given).stdout
    )
    # A prompt confuses this tiny network, and a row that it wrote nonsense of has no sentence.
    assert any(row["sources"] for row in rows[1:])
    assert all(bool(row["sources"]) == (0 < row["support"] <= 1) for row in rows)

    support.run_here("export", model=run, checker=checker, export_dir=tmp_path / "export")
    articles = [row["article"] for row in support.json_lines(given["input"].read_text())]
    inputs = {"article": articles, "style": ["source"] + [""] * 11, "kind": ["note"] * 12}
    served = Version(tmp_path / "export" / "1").run("sources", inputs)
    assert [text.decode() for text in served["summary"][1:]] == [row["summary"] for row in rows[1:]]
    assert served["support"][1:] == pytest.approx([row["support"] for row in rows[1:]], abs=1e-4)
    assert support.run_in_c(RELEASED / "run" / "export" / "1", articles[:1])[0].startswith("FIRST")
