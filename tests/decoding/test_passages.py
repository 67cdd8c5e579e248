"""Long summaries, written passage by passage."""

import dataclasses
import itertools
import json
import logging
import random
import re

import pytest
import tensorflow as tf

from tests import support, tiny_t5
from tfsumm import api
from tfsumm.checking.checker import as_verdicts
from tfsumm.data.rows import Row
from tfsumm.decoding import by_passages
from tfsumm.decoding.graph import request_for, style_settings
from tfsumm.decoding.ranking import grounding
from tfsumm.decoding.reading import passages
from tfsumm.decoding.reading.selection import SCORER_SIZE
from tfsumm.errors import UserError
from tfsumm.serving.versions import Version
from tfsumm.storage.trained import Style
from tfsumm.training.setup import alignment, reference_form

STYLE = Style("sentence", 0, 40, 1.0, passage_bytes=60, most_passages=50)
STYLE = dataclasses.replace(STYLE, headings=("HISTORY", "PLAN"), gaps=("\n\n", "\n", " "))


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


@dataclasses.dataclass
class Believer:
    """A checker that doubts whatever has one word."""

    word: str = "cured"

    def verdicts(self, documents, summaries, known):
        supports = tf.where(tf.strings.regex_full_match(summaries, f".*{self.word}.*"), 0.1, 0.9)
        return as_verdicts(summaries[:, None], documents[:, None], supports[:, None]), known


def gathered(written, checker=None, again=None, searched=None, **style):
    """`written` maps each passage to the network's summary, and `again` to its second try."""
    document = "\n".join(f"{text:<59}" for text in written)

    def search(request):
        own = [each.decode().rpartition("---\n")[2] for each in request.article.numpy()]
        if searched is not None:
            searched.extend(filter(None, own))
        texts = [[written.get(each, ""), (again or {}).get(each, "")] for each in own]
        tokens = tf.strings.split(texts).to_tensor()[..., :40]
        numbers = tf.zeros([len(texts), 2])
        return {
            **{"summary": tf.constant(texts), "score": numbers, "cut": numbers > 0},
            **{"signs": tf.zeros([len(texts), 2, 8]), "tokens": tokens},
            "p_gen": tf.zeros(tokens.shape),
        }

    settings = style_settings("target", dataclasses.replace(STYLE, **style))
    request = request_for(tf.constant([document]), [settings], [0])
    found, verdicts = by_passages.summarize(request, search, checker)
    return {key: value.numpy()[0, 0] for key, value in found.items()}, verdicts, document


VISIT = {
    "Ann: I hurt my knee when I was skiing in March.": "History:\nShe hurt her knee skiing.",
    "Bob: Take aspirin, and rest for a week or so.": "Plan:\n1. Take aspirin.\n2. Rest well.",
    "Ann: Thanks. Lovely weather today, is it not?": "None.",
    "Ann: It swells at night. Crutches, then?": "Plan:\n1. Buy crutches.\nHistory:\nIt swells.",
}
NOTE = "HISTORY\nShe hurt her knee skiing. It swells.\n\n"
NOTE += "PLAN\n1. Take aspirin.\n2. Rest well.\n3. Buy crutches."


def test_gathering_keeps_the_references_form_and_each_sentence_has_its_source():
    found, _, document = gathered(VISIT)
    assert found["summary"].decode() == NOTE and not found["cut"] and found["read_share"] == 1
    spans = zip(found["sentences"], found["starts"], found["ends"], strict=True)
    sources = {text.decode(): document[start:end] for text, start, end in spans}
    assert (
        "swells" in sources["It swells."] and "aspirin" not in sources["She hurt her knee skiing."]
    )
    assert b" ".join(found["tokens"]).startswith(b"She hurt her knee skiing. It swells. 1. Take")


def test_a_section_keeps_to_one_kind_of_bullet():
    written = ["Plan:\n• Less skiing.", "Plan:\n- Rest well.", "None.", "History:\n- It swells."]
    found, _, _ = gathered(dict(zip(VISIT, written, strict=True)))
    assert (
        found["summary"].decode() == "HISTORY\n- It swells.\n\nPLAN\n• Less skiing.\n• Rest well."
    )


@pytest.mark.parametrize(
    "second_passage, second, kept",
    [
        ("Ann: As I said, my knee.", "She hurt her knee.", []),
        ("Ann: No, I have not hurt my knee.", "She has not hurt her knee skiing in 2030.", []),
        ("Ann: And again, I hurt my knee.", "She hurt her knee skiing in 2031.", []),
        ("Ann: And again, skiing in 2031.", "She hurt her knee skiing in 2031.", [1]),
        ("Ann: My elbow aches too.", "Her elbow aches.", [1]),
    ],
)
def test_a_repeat_or_the_weaker_of_two_that_disagree_is_dropped(second_passage, second, kept):
    first = "She hurt her knee skiing in 2030."
    written = {"Ann: I hurt my knee skiing in 2030.": first, "Bob: I see.": "None."}
    found, _, _ = gathered(written | {second_passage: second})
    assert found["summary"].decode() == " ".join([first, *[second] * len(kept)])


TALK = """doctor: Any fever or chills?
---
[patient] uh , no . I do feel tired and dizzy.
[doctor] Any chest pain?
[patient] Slight cramps.
[doctor] How is your knee? Do you take aspirin?
[patient] yeah , I do.
[doctor] There is some fluid, but no fracture. The leg raise is negative. I hear a murmur."""


@pytest.mark.parametrize(
    "claim, is_kept",
    [
        ("Denies fever and chills.", True),
        ("Denies chest pain.", False),
        ("He has fever and chills.", False),
        ("He takes aspirin.", True),
        ("Knee.", True),
        ("He is not dizzy.", False),
        ("There is no fracture.", True),
        ("There is no fluid.", False),
        ("Negative leg raise.", True),
        ("No surgery.", False),
        ("The patient reports feeling tired.", True),
        ("The patient reports a murmur.", False),
        ("The patient also reports a murmur.", False),
        ("The patient denies fever and chills.", True),
        ("The patient denies a fracture.", False),
        ("The doctor notes a murmur.", True),
        ("The chart notes a murmur.", True),
        ("He is referred to a specialist for pain.", False),
    ],
)
def test_a_sentence_from_habit_is_told_from_one_that_its_passage_says(claim, is_kept):
    found = grounding.tester()(tf.constant([claim]), tf.constant([TALK]), tf.constant(TALK))
    assert found.numpy().tolist() == [is_kept]


@pytest.mark.parametrize(
    "others, kept",
    [
        (["The patient reports cramps."], [False, False, True]),
        (["The doctor notes fluid."], [True, True, False]),
        (["The patient reports cramps.", "The doctor notes fluid."], [True, True, True]),
        (["There are cramps."], [True, True, True]),
    ],
)
def test_he_or_she_is_the_speaker_whom_the_other_sentences_quote(others, kept):
    claims = ["She reports a murmur.", "He denies a fracture.", "She says she is dizzy.", *others]
    found = grounding.tester()(tf.constant(claims), tf.fill([len(claims)], TALK), tf.constant(TALK))
    assert found.numpy().tolist() == kept + [True] * len(others)


def test_gathering_leaves_out_what_a_passage_cannot_have_said():
    knee = next(iter(VISIT))
    written = VISIT | {knee: VISIT[knee] + " She denies skiing in March. She agrees with us."}
    assert gathered(written)[0]["summary"].decode() == NOTE
    assert gathered(VISIT | {knee: VISIT[knee] + "\nIn March:"})[0]["summary"].decode() == NOTE
    assert gathered({knee: "She agrees with us."})[0]["risk"] == 1


@pytest.mark.parametrize("limit", [{"max_chars": 70}, {"most_gathered": 9}, {"usual_chars": 70}])
def test_a_limit_is_met_by_dropping_whole_sentences_and_the_least_supported_go_first(limit):
    found, _, _ = gathered(VISIT, **limit)
    sentences = [each.decode() for each in found["sentences"]]
    assert sentences and all(each in NOTE for each in sentences) and "Rest well." not in sentences
    assert len(found["summary"]) <= 70 if "most_gathered" not in limit else found["length"] <= 9
    assert found["cut"] == ("usual_chars" not in limit)


def test_only_a_doubted_passage_is_written_again_and_what_stays_doubtful_is_marked():
    knee, aspirin, _, swells = VISIT
    written = VISIT | {knee: "Her knee is cured.", swells: "The swelling is cured at night."}
    again, searched = {knee: "Her knee is hurt.", swells: "Swelling at night was cured now."}, []
    found, verdicts, _ = gathered(written, Believer(), again, searched)
    assert searched == [*VISIT, knee, swells]
    assert (
        found["summary"].decode().startswith("Her knee is hurt. The swelling is cured at night.\n")
    )
    assert verdicts.doubtful[0] == "The swelling is cured at night."
    assert aspirin.encode() in verdicts.evidence[0, 2].numpy()


def test_a_sentence_that_is_dropped_neither_asks_for_a_second_try_nor_wins_one():
    knee, aspirin, _, _ = VISIT
    written = VISIT | {knee: "Her knee is cured.", aspirin: "Take aspirin. Both lungs were cured."}
    again, searched = {knee: "She agrees with all of this."}, []
    found, verdicts, _ = gathered(written, Believer(), again, searched)
    assert searched == [*VISIT, knee]
    assert found["summary"].startswith(b"Her knee is cured. Take aspirin.\n")
    assert verdicts.doubtful[0] == "Her knee is cured."


def test_a_sentence_is_taught_with_its_passage_and_not_at_all_if_none_supports_it(caplog):
    rows = [Row(n, row["article"], (row["summary"],)) for n, row in enumerate(support.visits(5))]
    style = reference_form.by_passages(STYLE, rows, 40)
    assert (style.headings, style.gaps[:2]) == (("FIRST", "LAST"), ("\n\n", "\n"))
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


def test_a_styles_run_in_heading_is_kept_and_is_no_claim():
    plan = "Cured Today: Take the aspirin.\nPulse: It is low."
    pairs = [Row(n, "Take aspirin, for your pulse.", (plan,)) for n in range(3)]
    usual = reference_form.by_passages(STYLE, pairs, 40).run_in_headings
    assert usual == ("Cured Today: ",)

    written = ["Cured Today: She hurt her knee.", "Mr Zorkin: Take aspirin, and rest.", "", ""]
    written = dict(zip(VISIT, written, strict=True))
    found, verdicts, _ = gathered(written, Believer("Cured"), run_in_headings=usual)
    assert found["summary"].startswith(b"Cured Today: She") and verdicts.doubtful[0] == ""
    assert found["unsupported"] == b"Zorkin"


def test_auto_takes_passages_only_where_references_are_long_and_can_be_placed(tmp_path):
    def way(name, summary_of):
        rows = [" ".join(row["article"] for row in support.stories(14, seed=n)) for n in range(6)]
        path = support.write_rows(
            tmp_path / f"{name}.jsonl", [{"article": a, "summary": summary_of(a)} for a in rows]
        )
        given = {"init_from": str(tiny_t5.checkpoint()), "target": str(path), "max_enc_steps": 60}
        prepared, _ = support.prepare(given | {"run_dir": str(tmp_path / name)})
        return prepared.start.styles["target"].long_documents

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
    assert [[s.text, pytest.approx(s.score, abs=1e-4)] for s in found] == expected["target"]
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
