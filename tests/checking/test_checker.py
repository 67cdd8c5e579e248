"""Claims, their evidence, the choice among candidates, and what the real network makes of them."""

import dataclasses
import os
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf

from tests import support, tiny_t5
from tfsumm import api
from tfsumm.checking import claims, evidence
from tfsumm.checking.checker import Verdicts
from tfsumm.checking.network_checker import NetworkChecker
from tfsumm.checking.opening import open_checker
from tfsumm.data.rows import Row
from tfsumm.decoding.graph import request_for, style_settings
from tfsumm.decoding.ranking import checked_choice
from tfsumm.evaluation import agreement
from tfsumm.storage.hub import Offline
from tfsumm.storage.opening import load_model
from tfsumm.storage.trained import Style
from tfsumm.training.progress import support_report
from tfsumm.training.rewards.text_rewards import likeness

BASE = "hf:google/flan-t5-base"
TALKS = [
    ("Ann: I will bring the cake.\nBob: Good. I will book the room.", "Ann will bring the cake."),
    ("Tom: I lost my keys.\nEve: Oh no. I am at work until six.", "Tom lost his keys."),
    ("Kim: I passed my exam!\nLee: Well done. I failed mine.", "Kim passed the exam."),
    ("Max: I am sick today.\nZoe: Rest. I will lead the meeting.", "Zoe will lead the meeting."),
    ("Ian: I sold my car.\nSue: Really? I bought a bike.", "Sue bought a bike."),
]


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        (
            "PLAN\n\n1. Dr. Lee rests. She walks.\n- no salt\nNext steps:\n2) Call",
            ["Dr. Lee rests.", "She walks.", "no salt", "Call"],
        ),
        ("ACME BUYS ZED\nZED SHARES RISE", ["ACME BUYS ZED", "ZED SHARES RISE"]),
        ("今日は晴れ。\n明日は雨。", ["今日は晴れ。", "明日は雨。"]),
        ("45.", ["45."]),
        (" \n- ...", []),
        ("x" * 900, ["x" * 450] * 2),
    ],
)
def test_a_heading_or_a_lists_mark_is_no_claim(summary, expected):
    assert [each.decode() for each in claims.of(tf.constant(summary)).numpy()] == expected


def test_evidence_comes_from_anywhere_in_a_long_document_with_its_speaker():
    filler = "Cy: The weather was fine that day. We walked along the shore.\n" * 2000
    turn = "Bob: " + "Well then. " * 200 + "The budget is 45 dollars.\n"
    document = f"{filler}Ann: The launch moves to Friday.\n{filler}{turn}{filler}"
    summary = "The launch moves to Friday, and the budget is 46 dollars."
    found = evidence.finder()(
        tf.constant([document, "Acme bought Zed."]), tf.constant([summary, "ACME BUYS ZED"])
    )
    text = found.evidence[0].numpy().decode()
    assert "Ann: The launch moves to Friday." in text and len(text) < 1.3 * evidence.EVIDENCE_BYTES
    assert any(line.startswith("Bob: ") and "45 dollars" in line for line in text.split("\n"))
    assert (
        found.overlap.numpy()[:, 1].tolist() == [1, 0]
        and b'"Acme buys Zed"' in found.questions[1].numpy()
    )


def test_the_likeliest_supported_candidate_that_says_enough_replaces_a_doubtful_one():
    beams = {
        "kept": ["true, and long", "true, and other", "true"],
        "mended": ["false, and long", "true", "true, but longer"],
        "hopeless": ["false, and long", "false, and other", "true"],
    }
    asked = []

    def search(request, count):
        texts = tf.constant([beams[name.decode()][:count] for name in request.article.numpy()])
        nothing = {"cut": tf.zeros_like(texts, tf.bool), "unsupported": tf.zeros_like(texts)}
        return {"summary": texts, "spelled": texts, "risk": tf.fill(texts.shape, 0.2), **nothing}

    def verdicts(documents, summaries, known):
        asked.extend(summaries.numpy())
        support = tf.where(tf.strings.regex_full_match(summaries, "true.*"), 0.9, 0.1)
        return Verdicts(support, summaries, *[summaries[:, None]] * 2, support[:, None]), known

    request = request_for(
        tf.constant(list(beams)), [style_settings("", Style("plain", 0, 9, 1.0))], [0] * 3
    )
    found, last = checked_choice.checked(
        search(request, 1), search, SimpleNamespace(verdicts=verdicts), request, 3
    )
    assert found["summary"].numpy()[:, 0].tolist() == [
        b"true, and long",
        b"true, but longer",
        b"false, and long",
    ]
    assert b"true, and other" not in asked and b"true" not in asked
    np.testing.assert_allclose(
        [last.support, found["risk"][:, 0]], [[0.9, 0.9, 0.1], [0.28, 0.28, 0.92]], atol=1e-6
    )


def test_copying_and_saying_little_earn_less_than_the_rows_own_summary():
    row = Row(
        0,
        "Ann: I will bring the cake on Friday. Bob: Good.",
        ("Ann is bringing a cake on Friday.",),
    )
    assert likeness(row, "Ann is bringing a cake this Friday.") == 1
    cheats = [
        "Ann: I will bring the cake on Friday.",
        "Ann.",
        "Two people talk about some things today.",
        "",
    ]
    assert max(likeness(row, text) for text in cheats) < 0.5


def test_agreement_counts_what_each_threshold_keeps():
    found = agreement.agreement([0.95, 0.6, 0.6, 0.15], [True, True, False, False], 0.5)
    assert (found["auc"], found["balanced_accuracy"]) == (3.5 / 4, 0.75)
    at_half = found["thresholds"][5]
    assert (at_half["kept"], at_half["sound"]) == (0.75, 2 / 3)
    assert at_half["interval"] == pytest.approx(
        [0.208, 0.939], abs=1e-3
    )  # Wilson's, from its formula


def test_a_claim_must_beat_its_exchanged_twin_and_keeps_its_own_labels(monkeypatch):
    def log_odds(self, questions):
        """It is sure that Alex pays, and thinks it as likely that either of the two leaves."""
        is_false = tf.strings.regex_full_match(questions, r'(?s).*"Jamie pays.*')
        return tf.where(is_false, 5.0, 8.0)

    monkeypatch.setattr(NetworkChecker, "log_odds", log_odds)
    monkeypatch.setattr("tfsumm.checking.network_checker._LEAST_ANSWERING", 0)
    checker = NetworkChecker("tiny", load_model(str(tiny_t5.checkpoint(True))))
    talk = "Speaker A: I pay.\nSpeaker B: I leave.\nSpeaker A: Fine."
    claims = ["Speaker A and Speaker B talk.", "SPEAKER_A pays.", "Speaker B pays."]
    claims.append("Speaker B leaves.")
    found = list(checker.check((talk, claim) for claim in claims))
    assert [each.doubtful for each in found] == [[], [], ["Speaker B pays."], ["Speaker B leaves."]]
    assert [found[1].sentences[0].text, found[1].sentences[0].evidence] == ["SPEAKER_A pays.", talk]
    assert found[2].support < found[3].support


@pytest.fixture(scope="module")
def base():
    try:
        return open_checker(BASE)
    except Offline as error:
        pytest.skip(str(error))


@pytest.mark.release
def test_flan_t5_doubts_the_sentence_that_turns_its_article_round(base):
    clause = "We share your data with our suppliers. We never share it with advertisers."
    false = "Your data may be shared with advertisers."
    good, bad, empty = api.check(
        [clause] * 3, ["Suppliers get your data.", f"Suppliers get your data. {false}", ""], BASE
    )
    assert (good.doubtful, bad.doubtful) == (
        [],
        [false],
    ) and good.support > 0.5 > bad.support >= empty.support


@pytest.mark.release
def test_flan_t5_tells_a_spoken_number_from_one_like_it(base):
    talk = "Doctor: How old are you?\nPatient: I am fifty seven, and my knee hurts."
    right, wrong = api.check([talk] * 2, [f"The patient is {n} years old." for n in (57, 51)], BASE)
    assert not right.doubtful and wrong.doubtful


@pytest.mark.release
def test_the_ending_does_not_call_a_model_good_that_has_learned_swapped_speakers(base):
    def ending(pairs):
        rows = [Row(n, talk, (text,)) for n, (talk, text) in enumerate(pairs)]
        run = SimpleNamespace(target="t", target_style="source", style_name=str)
        fitter = SimpleNamespace(
            config=SimpleNamespace(run=run, checking=SimpleNamespace(checker=BASE)),
            prepared=SimpleNamespace(validation={"target": rows}),
            texts=lambda model, style, rows: [row.summary for row in rows],
        )
        return support_report.support_report(fitter, dataclasses.replace(base.trained), 600)

    others = ["Bob", "Eve", "Lee", "Max", "Ian"]
    swapped = [(talk, name + text[3:]) for name, (talk, text) in zip(others, TALKS, strict=True)]
    bad, good = ending(swapped), ending(TALKS)
    assert "That is low" in bad and "references are doubted too" in bad and "evidence:" in bad
    assert "That is low" not in good and "of 5 validation summaries" in good
    assert "does not show that the model is good" in good


@pytest.mark.parametrize(
    ("claim", "document", "asked"),
    [
        ("It made $1.2 billion.", "It made $1,200 million.", "It made $1,200 million."),
        ("Take 2 g for 3 days.", "Take 2000 mg for 3 days.", "Take 2000 mg for 3 days."),
        ("It made $1.2 billion.", "It made $1.23 billion.", None),
        ("Take 250 mg.", "Take 250 mcg.", None),
        ("It has 4 doors.", "It is red.", None),
    ],
)
def test_the_network_is_asked_in_the_documents_own_units(claim, document, asked):
    cases = evidence.finder()(tf.constant([document]), tf.constant([claim]))
    assert cases.claims[0] == claim and f'"{asked or claim}"' in cases.questions[0].numpy().decode()


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        ("MILL SOLD\nIt was old.", ["MILL SOLD", "It was old."]),
        ("# Mill stays open\nIt was old.", ["Mill stays open", "It was old."]),
        ("REVIEW OF SYSTEMS\nIt was old.", ["It was old."]),
        ("What Ann and Bob must do before the move:\n- Pack", ["Pack"]),
        ("Some points about the old mill\n1. It is old.", ["It is old."]),
        (
            "The mill was sold for 9 pounds\n- It is old.",
            ["The mill was sold for 9 pounds", "It is old."],
        ),
    ],
)
def test_a_heading_that_says_something_is_a_claim_and_a_lists_opening_is_none(summary, expected):
    assert [each.decode() for each in claims.of(tf.constant(summary)).numpy()] == expected


TABLE = "Sales by year.\nShop | 2029 | 2030\nHarbour | 14 | 25\nOrchard | 31 | 48"


@pytest.mark.parametrize(
    ("article", "right", "wrong"),
    [
        ("It owes €2,500 million.", "It owes 2.5bn euros.", "It owes $2.5bn."),
        ("It owes $1,234,000.", "It owes $1.2m.", "It owes $1.3m."),
        ("take six hundred milligrams", "Take 0.6 g.", "Take 650 mg."),
        ("Give 5 ml now.", "Give five millilitres.", "Give five litres."),
        ("Come back in fourteen days.", "Come back in 2 weeks.", "Come back in 14 weeks."),
        ("Rest for 4 to 6 weeks.", "Rest for up to 6 weeks.", "Rest for 6 weeks."),
        ("Pay rose from 4 to 6 dollars.", "Pay rose to $6.", "Pay rose to 6%."),
        (
            "Northern rents fell 3%, while wages fell 8%.",
            "Wages fell 8%.",
            "Northern rents fell 8%.",
        ),
        (TABLE, "Orchard sold 48 in 2030.", "Orchard sold 48 in 2029."),
        (TABLE, "Harbour sold 25 in 2030.", "Harbour sold 48 in 2030."),
        ("Meet in Room 12 at Gate 4.", "Meet in Room 12.", "Meet in Room 4."),
        (
            "Speaker 1: It began in March 2020.",
            "Speaker 2 says the two met in 03/2020.",
            "It began in 04/2020.",
        ),
    ],
)
def test_an_amount_is_its_value_and_unit_and_belongs_to_its_measure(article, right, wrong):
    found = evidence.finder()(tf.constant([article] * 2), tf.constant([right, wrong]))
    assert found.has_wrong_amount.numpy().tolist() == [False, True]
    assert not found.overlap[0, 1] or "Speaker" in right


def test_a_whole_sentence_of_a_document_with_no_speakers_needs_no_network():
    documents = [
        "It rained.\nThe mill  shut. It was old.",
        "Ann: It rained. The mill shut.\nBob: No.",
    ]
    found = evidence.finder()(tf.constant(documents), tf.constant(["The mill shut. The mill."] * 2))
    assert found.is_copy.numpy().tolist() == [True, False, False, False]


@pytest.mark.release
@pytest.mark.skipif(not os.environ.get("TFSUMM_TEST_LARGE"), reason="needs TFSUMM_TEST_LARGE=1")
def test_the_default_checker_judges_each_kind_of_amount_and_heading(shared):
    rows = support.json_lines((shared / "cases" / "checker.jsonl").read_text())
    found = api.check(*([row[key] for row in rows] for key in ("article", "summary")))
    pairs = zip(rows, found, strict=True)
    assert [row["id"] for row, each in pairs if bool(each.doubtful) == row["supported"]] == []
