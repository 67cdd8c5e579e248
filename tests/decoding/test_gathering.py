"""Gathering passages' summaries into one loses no fact."""

import itertools
import json
import random

import pytest
import tensorflow as tf

from tests import support
from tfsumm.decoding import by_passages
from tfsumm.decoding.ranking import grounding
from tfsumm.decoding.request import request_for
from tfsumm.storage.style import Style
from tfsumm.text import headings, layout

STYLE = support.style(
    "sentence", 0, 40, 1.0, passage_bytes=60, most_passages=50, gaps=("\n\n", "\n", " ")
)
STYLE = STYLE.with_headings(["HISTORY", "PLAN"], [])


def gathered(written, style=STYLE, **changes):
    """`written` maps each passage to the network's summary of it."""
    document = "\n".join(f"{text:<59}" for text in written)

    def search(request):
        passages = [each.decode().rpartition("---\n")[2] for each in request.article.numpy()]
        texts = [[written[each]] for each in passages]
        tokens = tf.strings.split(texts).to_tensor()[..., :40]
        numbers = tf.zeros([len(texts), 1])
        return {
            **{"summary": tf.constant(texts), "score": numbers, "cut": numbers > 0},
            **{"signs": tf.zeros([len(texts), 1, 8]), "tokens": tokens},
            "p_gen": tf.zeros(tokens.shape),
        }

    settings = ("target", style.replace(**changes))
    found = by_passages.summarize(request_for(tf.constant([document]), [settings], [0]), search)
    return {key: value.numpy()[0, 0] for key, value in found.items()}, document


def summary_of(*written, **changes):
    """Each text is written from a passage that has its words."""
    passages = [
        f"P{n}: {' '.join(text.split()).replace(':', '')}" for n, text in enumerate(written)
    ]
    return gathered(dict(zip(passages, written, strict=True)), **changes)[0]["summary"].decode()


VISIT = {
    "Ann: I hurt my knee when I was skiing in March.": "History:\nShe hurt her knee skiing.",
    "Bob: Take aspirin, and rest for a week or so.": "Plan:\n1. Take aspirin.\n2. Rest well.",
    "Ann: Thanks. Lovely weather today, is it not?": "None.",
    "Ann: It swells at night. Crutches, then?": "Plan:\n1. Buy crutches.\nHistory:\nIt swells.",
}
NOTE = "HISTORY\nShe hurt her knee skiing. It swells.\n\n"
NOTE += "PLAN\n1. Take aspirin.\n2. Rest well.\n3. Buy crutches."


def test_gathering_keeps_the_references_form_and_each_sentence_has_its_source():
    found, document = gathered(VISIT)
    assert found["summary"].decode() == NOTE and not found["cut"] and found["read_share"] == 1
    spans = zip(found["sentences"], found["starts"], found["ends"], strict=True)
    sources = {text.decode(): document[start:end] for text, start, end in spans}
    assert (
        "swells" in sources["It swells."] and "aspirin" not in sources["She hurt her knee skiing."]
    )
    assert b" ".join(found["tokens"]).startswith(b"She hurt her knee skiing. It swells. 1. Take")


def test_a_section_keeps_to_one_kind_of_bullet():
    written = ["Plan:\n• Less skiing.", "Plan:\n- Rest well.", "None.", "History:\n- It swells."]
    found, _ = gathered(dict(zip(VISIT, written, strict=True)))
    assert (
        found["summary"].decode() == "HISTORY\n- It swells.\n\nPLAN\n• Less skiing.\n• Rest well."
    )


@pytest.mark.parametrize(
    "first, second",
    [
        *((row["first"], row["second"]) for row in support.cases("gathering.jsonl")),
        ("The dose is 2.5 mg.", "The dose is 25 mg."),
        ("It is at -20 degrees.", "It is at 20 degrees."),
        ("She lacks vitamin A now.", "She lacks vitamin now."),
        ("She hurt her knee skiing.", "She hurt her knee."),
    ],
)
def test_two_sentences_that_differ_both_stay_in_order(first, second):
    assert summary_of(first, second) == f"{first} {second}"


@pytest.mark.parametrize("again", ["She hurt the knee.", "SHE HURT THE KNEE", "She hurt a knee"])
def test_a_repeat_differs_only_in_case_articles_and_the_final_stop(again):
    assert summary_of("She hurt the knee.", "It swells.", again) == "She hurt the knee. It swells."


@pytest.mark.parametrize(
    "written, expected",
    [
        (["Patient denies:\n- Fever."], None),
        (["Allergies:\nNone."], None),
        (["Stop these:\n1. Aspirin.", "Start these:\n1. Aspirin."], None),
        (["Denies:\n- Fever.", "Denies:\n- Fever.\n- Chills."], "Denies:\n- Fever.\n- Chills."),
        (["Denies:\n- Fever.", "- Cough.\n- Rash."], "Denies:\n- Fever.\n\nCough.\n- Rash."),
        (["It hurts.\nDenies:", "- Cough."], "It hurts.\n- Cough."),
        (["History:\nAspirin.", "Plan:\nAspirin."], "HISTORY\nAspirin.\n\nPLAN\nAspirin."),
        (["Plan:\nAvoid:\n- Salt.", "History:\nGout."], "HISTORY\nGout.\n\nPLAN\nAvoid:\n- Salt."),
    ],
)
def test_an_item_keeps_its_own_lead_in_and_takes_no_other(written, expected):
    assert summary_of(*written) == (expected or "\n".join(written))


def test_two_headings_with_one_hash_stay_apart():
    names = ("Part " + "".join(each) for each in itertools.product(support.SYLLABLES, repeat=5))
    twin = next(
        name for name in names if layout.heading_hash(name) == STYLE.format.heading_hashes[1]
    )
    found = summary_of("Plan:\nRest.", f"{twin}:\nWalk.", "Plan:\nSleep.")
    assert found == f"PLAN\nRest. Sleep.\n\n{twin.upper()}\nWalk."


@pytest.mark.parametrize(
    "heading",
    ["REVIEW OF SYSTEMS", "## Review of Systems", "Next steps:", "plan:", "ÉTAT:", "**Plan:**"],
)
def test_a_heading_is_found_by_its_hash_and_gets_its_form_back(heading):
    written = tf.constant([heading.strip("#*: ").capitalize() + ":"])
    assert headings.index_among(written, tf.constant([-1, layout.heading_hash(heading)])) == [1]
    assert headings.in_form(written, [layout.heading_form(heading)])[0].numpy().decode() == heading


def test_a_usual_run_in_heading_is_not_held_against_its_sentence():
    written = [
        "Medical Care Today: She hurt her knee.",
        "Mr Zorkin: Take aspirin, and rest.",
        "",
        "",
    ]
    style = STYLE.with_headings([], ["Medical Care Today: "])
    found, _ = gathered(dict(zip(VISIT, written, strict=True)), style)
    assert found["summary"].startswith(b"Medical Care Today: She")
    assert found["unsupported"] == b"Zorkin"


def test_a_sentence_whose_passage_lacks_half_of_its_words_is_left_out():
    knee = next(iter(VISIT))
    assert (
        gathered(VISIT | {knee: VISIT[knee] + " She agrees with us."})[0]["summary"].decode()
        == NOTE
    )
    assert gathered({knee: "She agrees with us."})[0]["risk"] == 1


@pytest.mark.parametrize(
    "talk, claim, is_contradicted",
    [
        ("Do you have chest pain?|No.", "She has chest pain.", True),
        ("Do you have chest pain?|I don't.", "The patient reports chest pain.", True),
        ("okay , any fever or chills ?|uh , no .", "He has fevers and chills.", True),
        ("Do you smoke?|No. Never.", "He smokes.", True),
        ("Any fever?|Yes.", "Denies fever.", True),
        ("Do you smoke?|Yeah, I do.", "She does not smoke.", True),
        ("How are you?|I have a fever.", "No fever.", True),
        ("Do you have chest pain?|I do.", "She has chest pain.", False),
        ("Do you have chest pain?|Every night.", "She has chest pain.", False),
        ("Do you have chest pain?|No, only at night.", "She has chest pain.", False),
        ("Do you have chest pain?|No.", "She denies chest pain.", False),
        ("Do you have chest pain?|No.", "She is free of chest pain.", False),
        ("Do you have chest pain?|No.", "Chest pain.", False),
        ("Do you have chest pain?|Not that I recall.", "Denies chest pain.", False),
        ("Is the pain gone?|No.", "She has pain.", False),
        ("Have you stopped smoking?|Yes.", "She does not smoke.", False),
        ("Any fever or chills?|Yes.", "Denies chills.", False),
        ("No fever?|No.", "She has no fever.", False),
        ("Any hypertension?|No.", "She has hyperthyroidism.", False),
        ("How are you?|I have zero pain.", "Denies pain.", False),
        ("So your knee hurts.|Right.", "The patient reports her knee hurts.", False),
    ],
)
def test_only_a_plain_answer_contradicts_a_sentence(talk, claim, is_contradicted):
    question, answer = talk.split("|")
    sources = [
        f"Doctor: Hello. {question}\nPatient: {answer}",
        f"[a] {question}\n---\n[b] {answer}\n[a] Hm.",
    ]
    found = grounding.are_contradicted(tf.constant([claim] * 2), tf.constant(sources))
    assert found.numpy().tolist() == [is_contradicted] * 2


def test_a_contradicted_sentence_is_left_out():
    written = {"Ann: Any fever? No. Any cough? Every night.": "She has a fever. She has a cough."}
    assert gathered(written)[0]["summary"] == b"She has a cough."


@pytest.mark.parametrize("limit", [{"max_chars": 70}, {"most_gathered": 9}])
def test_a_users_limit_drops_whole_sentences_and_sets_cut(limit):
    found, _ = gathered(VISIT, **limit)
    sentences = [each.decode() for each in found["sentences"]]
    assert sentences and all(each in NOTE for each in sentences) and "Rest well." not in sentences
    assert len(found["summary"]) <= 70 if "max_chars" in limit else found["length"] <= 9
    assert found["cut"]


@pytest.mark.parametrize("seed", range(8))
def test_any_limit_is_kept_and_leaves_each_item_its_lead_in(seed):
    dice = random.Random(seed)
    leads = {f"Item{n}.": dice.choice(["Denies:", "Takes these:"]) for n in range(6)}
    written = [
        f"{dice.choice(['Plan', 'History'])}:\n{lead}\n- {item}" for item, lead in leads.items()
    ]
    limit, lead = dice.randrange(40, 120), ""
    lines = (summary := summary_of(*written, max_chars=limit)).split("\n")
    assert len(summary) <= limit and lines[-1].startswith("- ")
    for line in lines:
        lead = line if line.endswith(":") else lead
        assert not line.startswith("- ") or leads[line[2:]] == lead


def test_the_usual_length_that_format_4_stored_removes_nothing():
    card = support.RELEASED.parent / "format-4/passages/run/export/1/assets.extra/tfsumm.json"
    style = Style.from_metadata(json.loads(card.read_text())["styles"]["target"])
    facts = [f"Drug number {n} was given at once." for n in range(8)]
    assert summary_of(*facts, style=style, passage_bytes=60).split("\n") == facts
