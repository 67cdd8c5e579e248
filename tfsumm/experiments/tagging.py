"""Tags words with their parts of speech, entity types and subjectivity."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfsumm.data.formats.text_lines import lines
from tfsumm.errors import UserError
from tfsumm.evaluation.metrics import WORD

log = logging.getLogger(__name__)

CATEGORIES = ("part_of_speech", "entity", "subjectivity")


@dataclass(frozen=True)
class Word:
    text: str  # lower-cased
    start: int
    end: int
    labels: dict[str, str]  # by category; a word that is no entity has no "entity"


class Tagger:
    def __init__(self, spacy_model: str, lexicon: str, encoding: str) -> None:
        self._lexicon = read_lexicon(Path(lexicon).expanduser(), encoding) if lexicon else {}
        self._pipeline: Any = None
        try:
            import spacy

            unused = ["parser", "lemmatizer"]
            self._pipeline = spacy.load(spacy_model or "en_core_web_sm", exclude=unused)
        except (ImportError, OSError):
            advice = "install the `analyze` extra and a spaCy model (see docs/evaluation.md)"
            if spacy_model:
                raise UserError(f"--spacy_model={spacy_model} does not load; {advice}") from None
            log.info("For parts of speech and entities, %s", advice)

    def tag(self, texts: Iterable[str]) -> Iterator[list[Word]]:
        """Tags each text. Words are split as for ROUGE, and spaCy only labels them."""
        documents: Iterable[Any] = self._pipeline.pipe(texts) if self._pipeline else texts
        for document in documents:
            words = []
            for match in WORD.finditer(str(document)):
                text = match[0].lower()
                labels = {"subjectivity": self._lexicon.get(text)}
                if self._pipeline:
                    token = document.char_span(*match.span(), alignment_mode="expand")[0]
                    labels |= {"part_of_speech": token.pos_, "entity": token.ent_type_}
                known = {category: label for category, label in labels.items() if label}
                words.append(Word(text, match.start(), match.end(), known))
            yield words


def read_lexicon(path: Path, encoding: str) -> dict[str, str]:
    """Maps each word to its label.

    For MPQA's entries (Wilson et al. 2005), that is strength and polarity.
    """
    lexicon = {}
    for line in lines(path, encoding):
        segments = line.replace(",", " ").lower().split()
        entry = dict(segment.split("=", 1) for segment in segments if "=" in segment)
        if "word1" in entry:
            strength = entry.get("type", "").removesuffix("subj")
            lexicon[entry["word1"]] = f"{strength} {entry.get('priorpolarity', '')}".strip()
        elif segments and not segments[0].startswith(("#", ";")):
            lexicon[segments[0]] = " ".join(segments[1:]) or "subjective"
    if not lexicon:
        raise UserError(f"{path} holds no words")
    return lexicon
