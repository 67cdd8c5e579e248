"""What a checker learns from: the sentences of true summaries, each beside a spoiled copy."""

import itertools
import random
import re
from collections.abc import Callable, Iterable, Iterator

import tensorflow as tf

from tfsumm.checking import evidence
from tfsumm.checking.checker import NO, PROMPT, YES
from tfsumm.data.rows import Row, article_hash, example_hash, with_prompt
from tfsumm.errors import UserError

_MOST_SENTENCES = 4  # of one summary, so that a few long ones are not all that is learned
_SPEAKER = re.compile(rf"(?m)^({evidence.SPEAKER}): ")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{2,}\b")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_LONG_WORD = re.compile(r"\b[a-z]{6,}\b")
# The first of these that changes a sentence turns it into its opposite.
_NEGATIONS = (
    (r"\b(cannot|can't)\b", "can"),
    (r"\bwon't\b", "will"),
    (r"n['’]t\b| (not|never)\b", ""),
    (r"\bno \b", ""),
    (r"\bdenies\b", "reports"),
    (r"\bdenied\b", "reported"),
    (r"\bwithout\b", "with"),
    (r"\bnegative\b", "positive"),
    (r"\b(has|have|had) (an?|some)\b", r"\1 no"),
    (r"\b(is|are|was|were|will|can|should|would|could|must|did|does)\b", r"\1 not"),
)


def questions(rows: Iterable[Row]) -> Iterator[Row]:
    """Rows whose article is a checker's question, and whose summary is its answer."""
    count = 0
    for _, same in itertools.groupby(rows, key=example_hash):
        for question, answer in _answers(list(same)).items():
            count += 1
            yield Row(count, question, (answer,), prompt=PROMPT)
    if not count:
        raise UserError("--target has no sentence that a checker could learn from")


def _answers(rows: list[Row]) -> dict[str, str]:
    """`rows` have one article. An editor may have rejected one summary of it, and given another."""
    document = with_prompt(rows[0])
    dice, answers, true = random.Random(article_hash(document)), dict[str, str](), set[str]()
    for row in (row for row in rows if row.supported is not False):
        cases = _cases(document, row.summary)
        true |= {claim for claim, *_ in cases}
        # References often hold a name or an age that their article does not.
        usable = [case for case in cases if row.supported or not case[2]]
        for claim, question, _ in dice.sample(usable, min(len(usable), _MOST_SENTENCES)):
            for _, spoiled, _ in _cases(document, spoil(claim, rows[0].article, dice))[:1]:
                answers |= {spoiled: NO, question: YES}
    for row in (row for row in rows if row.supported is False):
        # Only where one sentence is left is it known which one was false.
        left = [case for case in _cases(document, row.summary) if case[0] not in true]
        if len(left) == 1:
            answers[left[0][1]] = NO
    return answers


def _cases(document: str, summary: str) -> list[tuple[str, str, bool]]:
    """Each claim, its question, and whether it has a name or a number that `document` lacks."""
    found = evidence.finder()(tf.constant([document]), tf.constant([summary]))
    parts = zip(found.claims.numpy(), found.questions.numpy(), found.overlap.numpy(), strict=True)
    return [(claim.decode(), question.decode(), bool(own[1])) for claim, question, own in parts]


def spoil(sentence: str, article: str, dice: random.Random) -> str:
    """`sentence` with one fault, in the article's own words where it can be. Or else ""."""
    usual: list[Callable[[str, str, random.Random], str]] = [_names, _numbers, _negation]
    dice.shuffle(usual)
    # Who did what is the commonest fault of a summarizer.
    usual.insert(0 if dice.random() < 0.5 else len(usual), _speakers)
    for way in (*usual, _word):
        spoiled = way(sentence, article, dice)
        if spoiled != sentence and spoiled.rstrip(".").lower() not in article.lower():
            return spoiled
    return ""


def _swapped(sentence: str, choices: list[str], dice: random.Random) -> str:
    """Two of `choices` change places. If the sentence has only one, another takes its place."""
    distinct = {choice.lower(): choice for choice in choices}
    present = [key for key in distinct if re.search(rf"\b{re.escape(key)}\b", sentence.lower())]
    if not present or len(distinct) < 2:
        return sentence
    first = dice.choice(present)
    second = dice.choice([key for key in (present if present[1:] else distinct) if key != first])

    def other(found: re.Match[str]) -> str:
        key = second if found[0].lower() == first else first
        return key if found[0].islower() else distinct[key]

    either = "|".join(map(re.escape, sorted((first, second), key=len, reverse=True)))
    return re.sub(rf"(?i)\b(?:{either})\b", other, sentence)


def _speakers(sentence: str, article: str, dice: random.Random) -> str:
    return _swapped(sentence, [name.replace("_", " ") for name in _SPEAKER.findall(article)], dice)


def _names(sentence: str, article: str, dice: random.Random) -> str:
    return _swapped(sentence, _NAME.findall(article), dice)


def _numbers(sentence: str, article: str, dice: random.Random) -> str:
    if not (places := list(_NUMBER.finditer(sentence))):
        return sentence
    found = dice.choice(places)
    others = [each for each in _NUMBER.findall(article) if each != found[0]]
    changed = f"{(int(found[0][0]) + dice.randrange(8)) % 9 + 1}{found[0][1:]}"
    return sentence[: found.start()] + dice.choice([*others[:2], changed]) + sentence[found.end() :]


def _negation(sentence: str, article: str, dice: random.Random) -> str:
    changed = (re.sub(f"(?i){old}", new, sentence, count=1) for old, new in _NEGATIONS)
    spoiled = next((each for each in changed if each != sentence), sentence)
    return spoiled[:1].upper() + spoiled[1:] if sentence[:1].isupper() else spoiled


def _word(sentence: str, article: str, dice: random.Random) -> str:
    """A word that the sentence has from the article gives way to another of the article's."""
    theirs = sorted(set(_LONG_WORD.findall(article)))
    ours = [word for word in _LONG_WORD.findall(sentence) if word in theirs]
    others = [word for word in theirs if word not in ours]
    return (
        sentence.replace(dice.choice(ours), dice.choice(others), 1) if ours and others else sentence
    )
