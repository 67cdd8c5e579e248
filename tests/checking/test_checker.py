"""Each claim's evidence, and what the real network makes of them."""

import dataclasses
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import tensorflow as tf

from tests import support, tiny_t5
from tfsumm import api
from tfsumm.checking import evidence
from tfsumm.checking.network_checker import NetworkChecker
from tfsumm.checking.opening import open_checker
from tfsumm.data.rows import Row
from tfsumm.evaluation import agreement
from tfsumm.storage.hub import Offline
from tfsumm.storage.opening import load_model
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
        found.overlap.numpy()[:, 1].tolist() == [0, 0]
        and found.has_wrong_amount.numpy().tolist() == [True, False]
        and b'"Acme buys Zed"' in found.questions[1].numpy()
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


@pytest.mark.release
@pytest.mark.parametrize(
    "label", ["PLAN\n", "ASSESSMENT AND PLAN\n\n- ", "## Next Steps\n1. ", "Step 1:\n"]
)
def test_a_plain_label_leaves_a_true_note_supported(base, label):
    found = api.check([talk for talk, _ in TALKS], [label + text for _, text in TALKS], BASE)
    assert [each.doubtful for each in found] == [[]] * len(TALKS)


@pytest.mark.release
@pytest.mark.skipif(not os.environ.get("TFSUMM_TEST_LARGE"), reason="needs TFSUMM_TEST_LARGE=1")
def test_the_default_checker_judges_each_kind_of_amount_and_heading():
    rows = support.cases("checker.jsonl")
    found = api.check(*([row[key] for row in rows] for key in ("article", "summary")))
    pairs = zip(rows, found, strict=True)
    assert [row["id"] for row, each in pairs if bool(each.doubtful) == row["supported"]] == []


@pytest.mark.release
def test_memory_does_not_grow_with_claims_times_turns():
    script = """
import resource, tensorflow as tf
from tfsumm.checking import evidence
summary = " ".join(f"Ann says a{n} b{n} c{n} d{n} e{n} f{n} g{n} h{n}." for n in range(60))
for turns in (1, 150_000):
    evidence.finder()(tf.constant(["A: Hi.\\nB: No.\\n" * turns]), tf.constant([summary]))
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    before, after = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    assert after - before < 400_000  # kilobytes, for a document of two megabytes
