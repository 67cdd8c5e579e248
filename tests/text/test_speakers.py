"""Turns, stand-ins and exchanged twins, against plain Python."""

import random
import re

import pytest
import tensorflow as tf

from tfsumm.text import speaker_aliases, speakers
from tfsumm.text.speaker_aliases import NAMES

SPELLINGS = ("#Person{}#", "SPEAKER_{:02}", "Speaker {}", "spk_{}", "Participant #{}")
OPENINGS = ("{}: ", "**{}:** ", "[{}] ", "[00:01:02] {}: ", "{} (1:05): ", "{}  0:03\n")
WORDS = (
    "the",
    "same",
    "café",
    "person",
    "speaker",
    "a",
    "12",
    "Alexander",
    "😀",
    *NAMES[:5],
    "ALEX",
)


def texts(tensor):
    return [each.decode() for each in tensor.numpy()]


@pytest.mark.parametrize("opening", OPENINGS)
@pytest.mark.parametrize("name", ["Ann", "Dr. Ann Lee", "Guest_family", "Speaker 2", "#Person1#"])
def test_a_turns_speaker_is_found(opening, name):
    assert texts(speakers.of_turns(tf.constant([opening.format(name) + "Hi: it's 9:30."]))) == [
        name
    ]


@pytest.mark.parametrize("line", ["It is 9:30 now.", "[1] See this.", "In the very end: no", ""])
def test_other_lines_open_no_turn(line):
    assert texts(speakers.of_turns(tf.constant([line]))) == [""]


@pytest.mark.parametrize(
    ("sentence", "twin"),
    [
        ("The patient tells the doctor's wife.", "The doctor tells the patient's wife."),
        ("Doctor leaves.", "Patient leaves."),
        ("Ann Lee asks Ann, and Ann agrees.", "Ann asks Ann Lee, and Ann Lee agrees."),
        ("The doctor and the patient talk.", "The doctor and the patient talk."),
        ("Anna sees doctors.", "Anna sees doctors."),
    ],
)
def test_a_twin_has_two_speakers_exchanged(sentence, twin):
    found = speakers.in_order(tf.constant("Doctor: a\nPatient: b\nDoctor: c\nAnn Lee: d\nAnn: e"))
    assert texts(speakers.exchanged(tf.constant([sentence, ""]), found)) == [twin, ""]


def test_a_form_is_no_conversation():
    assert not texts(speakers.in_order(tf.constant("From: Ann\nTo: Bob\nSubject: lunch")))


def conversation(dice):
    """Its text, a summary, and its speakers in order. In each list, a number is a speaker."""
    numbers = dice.sample([1, 10, 100, 11, 2, 21, *range(30, 40)], dice.choice([1, 2, 3, 16]))
    words = dice.sample(WORDS, 6)

    def sentence():
        chosen = dice.choices([*numbers, *words], k=dice.randint(1, 8))
        return [part for each in chosen for part in (each, dice.choice([" ", "'s ", ", ", ". "]))]

    before, after = dice.choice(OPENINGS).split("{}")
    turns = [*numbers, *dice.choices(numbers, k=3)]
    return [p for n in turns for p in (before, n, after, *sentence(), "x\n")], sentence(), numbers


def written(parts, spell):
    return "".join(each if isinstance(each, str) else spell(each) for each in parts)


@pytest.mark.parametrize("seed", range(4))
def test_stand_ins_go_there_and_back(seed):
    dice = random.Random(seed)
    talks = [conversation(dice) for _ in range(40)]
    spellings = [dice.choice(SPELLINGS).format for _ in talks]
    prompts = [dice.choice(["", "What does Jamie want?"]) for _ in talks]
    documents, summaries = (
        [written(talk[part], spell) for talk, spell in zip(talks, spellings, strict=True)]
        for part in (0, 1)
    )
    labels = speaker_aliases.labels_of(tf.constant(documents), tf.constant(prompts))
    read, shifts = speaker_aliases.named(tf.constant(documents), labels)
    learned = speaker_aliases.named(tf.constant(summaries), labels)[0]

    for row, (parts, _, numbers) in enumerate(talks):
        taken = documents[row] + " " + prompts[row]
        free = [n for n in NAMES if not re.search(rf"(?i)\b{n}", taken)]
        names = dict(zip(numbers, free, strict=False))  # any more speakers keep their labels
        expected = written(parts, lambda n: names.get(n) or spellings[row](n))  # noqa: B023
        assert texts(read)[row] == expected
        ends = [
            [found.end() for found in re.finditer("x\n", each)]
            for each in (expected, documents[row])
        ]
        own = speaker_aliases.Shifts(*(part[row : row + 1] for part in shifts))
        assert own.in_original(tf.constant(ends[:1])).numpy().tolist() == ends[1:]
    assert texts(speaker_aliases.labelled(read, labels)) == documents

    # A summary's own use of a name is one that its document has, or it would be a stand-in.
    is_fair = [
        all(name in d for name in re.findall("(?i)" + "|".join(NAMES), s))
        for d, s in zip(documents, summaries, strict=True)
    ]
    for casing in (str, str.upper, str.lower):
        back = texts(
            speaker_aliases.labelled(tf.constant(list(map(casing, texts(learned)))), labels)
        )
        pairs = [
            (b, casing(s)) for b, s, fair in zip(back, summaries, is_fair, strict=True) if fair
        ]
        assert len(pairs) > 20 and all(ours == theirs for ours, theirs in pairs)


@pytest.mark.parametrize(
    "document",
    [
        b"Doctor: Hello.\nPatient: Hi.",
        b"Speaker 1 said that person 2 was late, and the speaker: a man.",
        b"No turns \xff\x00 here",
        b"",
    ],
)
def test_a_document_with_no_anonymous_turn_is_untouched(document):
    documents = tf.constant([document, b"Speaker 1: Hi"])
    labels = speaker_aliases.labels_of(documents, tf.constant(["", ""]))
    assert speaker_aliases.named(documents, labels)[0].numpy().tolist() == [document, b"Alex: Hi"]
    assert texts(speaker_aliases.labelled(tf.constant(["Alex"] * 2), labels)) == [
        "Alex",
        "Speaker 1",
    ]


def test_a_label_is_known_in_other_spellings_and_not_in_prose():
    labels = speaker_aliases.labels_of(tf.constant(["Speaker A: Hi.\nGrad B: Yes."] * 2), [""] * 2)
    summaries = ["GRAD_B asks the speaker a question.", "speaker a agrees"]
    found = speaker_aliases.named(tf.constant(summaries), labels)[0]
    assert texts(found) == ["Jamie asks the speaker a question.", "Alex agrees"]


@pytest.mark.parametrize(
    "text",
    [
        "/home/user1/photos",
        r"C:\Users\User1",
        "user1@example.com",
        "my login is user1",
        "user2.txt",
    ],
)
def test_a_path_or_a_login_is_no_speaker(text):
    talk = tf.constant([f"User 1: See {text} now.\nUser 2: Thanks, User1."])
    labels = speaker_aliases.labels_of(talk, tf.constant([""]))
    named = speaker_aliases.named(talk, labels)[0]
    assert named[0].numpy().decode() == f"Alex: See {text} now.\nJamie: Thanks, Alex."
