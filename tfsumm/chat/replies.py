"""Tells a complete answer from a refusal, a failure or half an answer, by the protocol's fields."""

import json
import re
import unicodedata
from typing import Any, NamedTuple

import regex

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
# What an error's text says of its cause. The first that matches holds.
_CAUSES = {
    "budget": r"max_(completion_)?tokens\W+(is too large|must be)|range of max_tokens",
    "cut": r"output limit was reached",
    "refused": r"content.{0,12}(filter|policy)|invalid_prompt|flagged|moderation|prohibited|safety",
    "too long": r"context|too long|too large|too many tokens|maximum.{0,30}(length|tokens)",
}
# The stems of words that any answer may have, so that they show nothing of the document.
_EMPTY_STEMS = frozenset(
    regex.findall(
        r"\w+",
        """the and but for not you can are was has had its any this that with from have will woul
        your they them ther what when abou here cann unab sorr apol help assi prov summ docu text
        requ cont plea""",
    )
)
_LEAST_SHARED, _MOST_WORDS_OF_A_LABEL = 0.2, 3


class Answer(NamedTuple):
    text: str
    fault: str = ""  # or `refused`, `unrelated`, `failed`, `empty`, `cut`, `too long`, `shortened`
    read_share: float = 1.0


class Reply(NamedTuple):
    """The result of one request."""

    answer: Answer
    prompt_tokens: int = 0
    has_reasoning: bool = False


class Rejection(Exception):
    """The server answered with an error, in its status or in the body of a 200."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status, self.text = status, text

    @property
    def cause(self) -> str:
        """Returns one of `_CAUSES`, or "" if the error names none."""
        if self.status not in (400, 403, 413, 422):
            return ""
        named = (cause for cause, words in _CAUSES.items() if re.search(words, self.text, re.I))
        cause = next(named, "too long" * (self.status == 413))
        return cause if self.status != 403 or cause == "refused" else ""


def read(response: Any) -> Reply:
    """Raises `Rejection` for an error in the body. Only `stop` ends a whole answer."""
    if (error := getattr(response, "error", None)) and not response.choices:
        code = error.get("code") if isinstance(error, dict) else None
        raise Rejection(code if isinstance(code, int) else 400, json.dumps(error))
    tokens = getattr(response.usage, "prompt_tokens", 0) or 0
    choice = response.choices[0]
    message, reason = choice.message, str(choice.finish_reason).lower()
    if not message or message.refusal or "filter" in reason:
        return Reply(Answer("", "cut" if reason == "length" else "refused"), tokens)
    content = (message.content or "").encode(errors="replace").decode()  # half a surrogate pair
    # With no parser for it, the reasoning comes first in the text, and may lack its opening tag.
    text = re.sub(r"(?s)^\s*<think>.*", "", content.rpartition("</think>")[2]).strip()
    details = getattr(response.usage, "completion_tokens_details", None)
    fields = [getattr(message, name, None) for name in ("reasoning", "reasoning_content")]
    has_reasoning = any([*fields, getattr(details, "reasoning_tokens", 0), "think>" in content])
    answers = {"stop": Answer(text, "" if text else "empty"), "length": Answer(text, "cut")}
    return Reply(answers.get(reason, Answer("", "failed")), tokens, has_reasoning)


def draws_on(answer: str, sources: str) -> bool:
    """Returns whether an answer has enough of its sources' words to be a summary, and not an
    excuse.

    A label, such as "None.", is too short to tell. A shared number or name is enough, as the
    summary may be in another language.
    """
    if len(regex.findall(rf"{_UNSPACED}|\w+", answer)) <= _MOST_WORDS_OF_A_LABEL:
        return True
    if " ".join(answer.split()) in " ".join(sources.split()):
        return True
    marked = r"\d+|(?<=[\p{Ll},] )\p{Lu}\p{Ll}{2,}"
    if set(regex.findall(marked, answer)) & set(regex.findall(r"\d+|\p{L}+", sources)):
        return True
    stems = _stems(answer)
    return len(stems & _stems(sources)) >= max(_LEAST_SHARED * len(stems), 1)


def _stems(text: str) -> set[str]:
    """Returns the word stems of `text`.

    In a script with no spaces, each pair of characters counts as a word.
    """
    text = unicodedata.normalize("NFKC", text).lower()
    pairs = regex.findall(rf"{_UNSPACED}{{2}}", text, overlapped=True)
    words = regex.findall(r"[\p{L}\p{M}]{3,}", regex.sub(_UNSPACED, " ", text))
    return {*pairs, *(word[:4] for word in words)} - _EMPTY_STEMS


def weighted_length(text: str) -> int:
    """Counts characters, and three for each of a script with no spaces, which says as much."""
    return len(text) + 2 * len(regex.findall(_UNSPACED, text))
