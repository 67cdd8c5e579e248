"""Makes the weights that a run starts from: random ones, another model's, or word vectors."""

import dataclasses
import logging
from pathlib import Path

import numpy as np

from tfsumm.data.formats.text_lines import lines
from tfsumm.errors import UserError
from tfsumm.model import roles
from tfsumm.model.layer import own_randomness
from tfsumm.model.model_config import ModelConfig
from tfsumm.model.pointer_generator.network import PointerGenerator
from tfsumm.model.roles import Weights
from tfsumm.options.model import ModelOptions
from tfsumm.options.training import RunOptions
from tfsumm.text.vocabulary import UNK, Vocabulary

log = logging.getLogger(__name__)

# How far an added word's output bias lies below UNK's: in a style that is to learn the word, and
# in any other, where it must take no probability from the words that the style had.
_TO_LEARN, _SHUT_OUT = 5.0, 40.0


def for_run(model_config: ModelConfig, run: RunOptions, parent: Weights | None) -> Weights:
    if parent:
        weights = grown_weights(parent, model_config.options)
        if run.target and model_config.vocabulary.added:
            weights = _open_to_target(weights, model_config.vocabulary.added)
    else:
        weights = random_weights(model_config.options, run.initializer, run.seed)
    if run.embeddings_path:
        vectors = read_vectors(run.embeddings_path, model_config.vocabulary)
        weights = with_vectors(weights, vectors, len(parent["output/bias"]) if parent else 0)
    return weights


def random_weights(options: ModelOptions, initializer: str, seed: int) -> Weights:
    with own_randomness(seed):
        weights = PointerGenerator(options).read_weights()
    if initializer == "original":
        random = np.random.default_rng(seed)
        for name, value in weights.items():
            if name.startswith(("encoder/", "decoder/lstm")) and value.ndim == 2:
                value[...] = random.uniform(-0.02, 0.02, value.shape)
            elif name.startswith(("embedding/words", "bridge/", "output/")):
                value[...] = np.clip(random.normal(0, 1e-4, value.shape), -2e-4, 2e-4)
    return weights


def grown_weights(old: Weights, options: ModelOptions) -> Weights:
    """Returns `old`, with room for more words, a style vector or coverage.

    It summarizes as before.
    """
    zeros = {name: np.zeros_like(v) for name, v in random_weights(options, "glorot", 0).items()}
    weights, earlier = zeros | old, roles.earlier_styles(old)
    if roles.has_deltas(old):  # each style needs its own of every part that is new
        weights = roles.with_deltas(weights)
        style_weights = [
            n for n in weights if n.startswith((roles.DELTA, roles.Role.STYLE_VECTOR.value))
        ]
        weights = {
            p + n: np.zeros_like(weights[n]) for p in earlier for n in style_weights
        } | weights
    added = options.vocab_size - len(old["output/bias"])
    # A new word is read as UNK was, and can only be copied.
    for name, axis in (("embedding/words", 0), ("output/kernel", 1), ("output/bias", 0)):
        for grown in {name, *(p + roles.DELTA + name for p in ("", *earlier))} & set(old):
            rows = np.take(old[grown], [UNK] * added, axis=axis)
            rows -= _SHUT_OUT * (grown == "output/bias")
            weights[grown] = np.concatenate([old[grown], rows], axis=axis)
    return weights


def _open_to_target(weights: Weights, added: int) -> Weights:
    """Lets the style that is about to learn, and no other, generate the last `added` words."""
    weights, name = roles.with_deltas(weights), roles.DELTA + "output/bias"
    bias = weights["output/bias"] + weights[name]
    is_shut = (bias < bias[UNK] - _SHUT_OUT / 2) & (np.arange(len(bias)) >= len(bias) - added)
    return weights | {name: weights[name] + np.float32(_SHUT_OUT - _TO_LEARN) * is_shut}


@dataclasses.dataclass(frozen=True)
class WordVectors:
    ids: np.ndarray  # [found]
    vectors: np.ndarray  # [found, width]


def read_vectors(path: str, vocabulary: Vocabulary) -> WordVectors:
    """Returns the vectors of the vocabulary's words, from lines of a word and its numbers."""
    ids = {word: index for index, word in enumerate(vocabulary.words)}
    vectors_by_id: dict[int, np.ndarray] = {}
    width = 0
    for number, line in enumerate(lines(Path(path).expanduser(), "utf-8"), 1):
        segments = line.rstrip().split(" ")
        if len(segments) < 2 or (number == 1 and len(segments) == 2 and segments[0].isdigit()):
            continue  # blank, or word2vec's header
        width = width or len(segments) - 1
        index = ids.get(segments[0].lower())
        if (
            index is None or index in vectors_by_id or len(segments) > width + 1
        ):  # some words hold spaces
            continue
        try:
            vectors_by_id[index] = np.array(segments[1:], np.float32).reshape(width)
        except ValueError:
            raise UserError(f"{path}:{number}: expected a word and {width} numbers") from None
    if not vectors_by_id:
        raise UserError(f"{path} has no vector for any word of the vocabulary")
    log.info("%s has vectors for %d of %d words", path, len(vectors_by_id), len(vocabulary))
    return WordVectors(np.array(list(vectors_by_id)), np.stack(list(vectors_by_id.values())))


def with_vectors(weights: Weights, word_vectors: WordVectors, trained_words: int) -> Weights:
    """Starts each word after the first `trained_words` from its vector."""
    table = weights["embedding/words"].copy()
    old = word_vectors.ids < trained_words
    if trained_words:
        # The two spaces are unrelated, so the words that both know give a linear map.
        inputs = np.pad(word_vectors.vectors, [(0, 0), (0, 1)], constant_values=1)
        mapping = np.linalg.lstsq(inputs[old], table[word_vectors.ids[old]], rcond=None)[0]
        table[word_vectors.ids[~old]] = inputs[~old] @ mapping
    elif word_vectors.vectors.shape[1] == table.shape[1]:
        table[word_vectors.ids] = word_vectors.vectors
    else:
        raise UserError(
            f"--embeddings_path has vectors of width {word_vectors.vectors.shape[1]}, "
            f"but --emb_dim={table.shape[1]}"
        )
    return weights | {"embedding/words": table}
