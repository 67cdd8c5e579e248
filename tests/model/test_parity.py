"""Checkpoints, against what benchmarks/record_parity.py recorded of transformers."""

import functools
import hashlib
import itertools
import json
import os
import re

import numpy as np
import pytest
import tensorflow as tf

from tests import support
from tfsumm.data.corpus import Corpus
from tfsumm.errors import UserError
from tfsumm.model import networks
from tfsumm.options.reading import ReadOptions
from tfsumm.storage.opening import load_model
from tfsumm.text.casing import CASINGS

RECORDED, TEXTS = (
    json.loads((support.ROOT / "tests" / "recorded" / f"{name}.json").read_text())
    for name in ("transformers", "texts")
)
del RECORDED["transformers"]


def with_a_record_of(key):
    """The hub's BARTs are downloads of over 400 MB."""
    names = [
        pytest.param(name, marks=[pytest.mark.release] * name.startswith("facebook/"))
        for name, recorded in RECORDED.items()
        if key in recorded
    ]
    return pytest.mark.parametrize("checkpoint", names, indirect=True)


@pytest.fixture
def checkpoint(request):
    return opened(request.param)


@functools.cache
def opened(name):
    """A model as it comes, and its record."""
    if "large" in name and not os.environ.get("TFSUMM_TEST_LARGE"):
        pytest.skip(f"set TFSUMM_TEST_LARGE=1 to download {name}")
    try:
        model = load_model(f"hf:{name}" if "/" in name else str(support.CHECKPOINTS / name))
    except UserError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip(f"needs the network, to download {name}")
    most = min(400, model.options.max_enc_steps)
    return model.with_overrides({"max_enc_steps": most}), RECORDED[name]


def pieces_of(model, texts):
    """In the checkpoint's own ids."""
    tokenizer, spec = networks.tokenizer_for(model.model_config), model.pretrained.architecture
    articles, _ = tokenizer.articles(tf.constant(texts))
    theirs = np.array(spec.checkpoint_ids())[
        np.where(articles.ids < tokenizer.size, articles.ids, 0)
    ]
    return [row[:length].tolist() for row, length in zip(theirs, articles.lengths, strict=True)]


@with_a_record_of("log_probs")
def test_log_probabilities_equal_those_of_transformers(checkpoint):
    model, recorded = checkpoint
    tokenizer, (texts, summaries) = (
        networks.tokenizer_for(model.model_config),
        zip(*TEXTS["pairs"], strict=True),
    )
    articles, tokens = tokenizer.articles(tf.constant(texts))
    as_written = tf.fill([len(texts)], CASINGS.index("sentence"))
    ids, _, lengths = tokenizer.summaries(tf.constant(summaries), articles, tokens, as_written)
    bound = networks.network_for(model.model_config, {}).bind_style("source")
    scores = bound.score(bound.encode(articles), ids[:, None], tf.ones(ids.shape)[:, None])
    for row, expected in enumerate(recorded["log_probs"]):
        np.testing.assert_allclose(scores.log_probs[row, 0, : lengths[row]], expected, atol=1e-3)


@with_a_record_of("scripts")
def test_pieces_of_other_scripts_equal_those_of_its_tokenizer(checkpoint):
    assert pieces_of(checkpoint[0], TEXTS["scripts"]) == checkpoint[1]["scripts"]


@with_a_record_of("pieces_sha256")
def test_pieces_of_real_articles_equal_those_of_its_tokenizer(checkpoint, shared):
    (model, recorded), folder = checkpoint, shared / "corpora"
    corpora = (Corpus(str(folder / n), ReadOptions()) for n in ("reuters_headlines", "scitldr"))
    texts = [row.article for each in corpora for row in itertools.islice(each.rows("train"), 500)]
    pieces = pieces_of(model, texts)
    for text, own in zip(texts, pieces, strict=True):
        if "scripts" not in recorded and "⁄" in text:  # it has no piece, so ours is a plain slash
            slash = pieces_of(model, ["a/b"])[0][-2]
            own[:] = [
                model.pretrained.architecture.unknown_id if each == slash else each for each in own
            ]
        if "scripts" not in recorded and re.search(r"([A-Z])\1\1", text):
            own.sort()  # an exact tie, as the recorder explains
    assert hashlib.sha256(json.dumps(pieces).encode()).hexdigest() == recorded["pieces_sha256"]
