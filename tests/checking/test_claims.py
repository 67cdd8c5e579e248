"""Nothing in a summary is passed unchecked."""

import random
import re

import pytest
import tensorflow as tf

from tests import support
from tests.chat import stand_in
from tfsumm import api
from tfsumm.checking import claims
from tfsumm.checking.checker import EMPTY_SUMMARY
from tfsumm.text.sentence_splitter import split_sentences


def claims_of(summary):
    found = claims.of(tf.constant(summary))
    return [each.decode() for each in (found.lead_in + found.sentence).numpy()]


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        (
            "PLAN\n\n1. Dr. Lee rests. She walks.\n- no salt\nNext steps:\n2) Call",
            ["PLAN: Dr. Lee rests.", "PLAN: She walks.", "PLAN: no salt", "Next steps: Call"],
        ),
        ("MILL SOLD\nIt was old. It shut.", ["MILL SOLD: It was old.", "It shut."]),
        ("# Mill stays open\r\nIt was old.", ["Mill stays open: It was old."]),
        (
            "**Plan:**\n- Rest.\n\n- Walk.\nIt is mild.\n- Eat.",
            ["Plan: Rest.", "Plan: Walk.", "It is mild.", "Eat."],
        ),
        ("She came. She denies:\n- Fever.", ["She came.", "She denies: Fever."]),
        ("PLAN\nStop taking:\n- Aspirin.", ["PLAN: Stop taking: Aspirin."]),
        ("Plan:\n- Stop:\n  - Aspirin.\n- Rest.", ["Plan: Stop: Aspirin.", "Plan: Rest."]),
        ("- Denies:\n- Fever.\n- Chills.", ["Denies: Fever.", "Denies: Chills."]),
        ("It was old.\nCEO GUILTY", ["It was old.", "CEO GUILTY"]),
        ("ACME BUYS ZED\nZED SHARES RISE", ["ACME BUYS ZED", "ZED SHARES RISE"]),
        ("今日は晴れ。\n明日は雨。", ["今日は晴れ。", "明日は雨。"]),
        ("45.", ["45."]),
        (" \n- ...", []),
        ("x" * 900, ["x" * 450] * 2),
    ],
)
def test_an_item_is_read_with_its_lead_in_and_a_heading_with_its_first_sentence(summary, expected):
    assert claims_of(summary) == expected


@pytest.mark.parametrize("seed", range(20))
def test_every_word_of_any_summary_is_in_some_claim(seed):
    dice = random.Random(seed)
    starts, ends = ["", "", "- ", "  - ", "1. ", "## "], ["", ":", ".", ". It Is", "\n"]
    words = [dice.choice([f"Word{c}", f"WORD{c}", f"word{c}"]) for c in "ABCDEFGHIJKL"]
    summary = "\n".join(dice.choice(starts) + word + dice.choice(ends) for word in words)
    assert set(words) <= set(re.findall(r"\w+", " ".join(claims_of(summary))))


def test_a_copied_sentence_a_heading_and_a_lead_in_are_all_asked_about():
    rows = support.cases("context.jsonl")
    with stand_in.running() as server:
        server.answer = lambda _: stand_in.completion("1: no")
        found = api.check(
            *([row[key] for row in rows] for key in ("article", "summary")), server.name
        )
    asked = {stand_in.fenced(body): stand_in.fenced(body, "sentences") for body in server.bodies}
    for row, each in zip(rows, found, strict=True):
        assert each.support == 0 and row["must_ask"] in "\n".join(each.doubtful)
        assert row["must_ask"] in asked[row["article"]]


def test_an_empty_summary_of_a_document_that_has_text_is_doubtful():
    with stand_in.running() as server:
        found = api.check(["It rained.", " "], ["", ""], server.name)
    assert [(each.support, each.doubtful) for each in found] == [(0, [EMPTY_SUMMARY]), (0, [])]


CITATIONS = [
    "See Roe v. Wade, 410 U.S. 113 (1973).",
    "It follows Hale v. Orr, 55 F. Supp. 2d 9 (N.D. Cal. 1999).",
    "It cites Fed. R. Civ. P. 12(b)(6) and 134 S. Ct. 2473, 2480.",
    "It rests on 28 Cal. App. 4th 45 and Penal Code Ann. § 22.01 alone.",
]


@pytest.mark.parametrize(
    "text", [*CITATIONS, *(row["summary"] for row in support.cases("citations.jsonl"))]
)
def test_a_legal_citation_ends_no_sentence(text):
    assert claims_of(f"{text} He left in May. 300 people came.")[:2] == [text, "He left in May."]
    assert split_sentences(text) == [text]
