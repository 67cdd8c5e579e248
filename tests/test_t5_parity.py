"""Real checkpoints on real text, against what benchmarks/record_t5.py recorded of transformers."""

import hashlib
import itertools
import json
import re

import numpy as np
import pytest
import tensorflow as tf

from tests import support
from tfsumm.config import ReadOptions
from tfsumm.data.corpus import Corpus
from tfsumm.errors import UserError
from tfsumm.model import networks
from tfsumm.storage.opening import load_model
from tfsumm.text.casing import CASINGS

RECORDED = json.loads((support.ROOT / "tests" / "recorded" / "t5.json").read_text())


@pytest.fixture(scope="module")
def real_rows(shared):
    names = ("reuters_headlines", "scitldr")
    corpora = (Corpus(str(shared / "corpora" / name), ReadOptions()) for name in names)
    return [list(itertools.islice(corpus.rows("train"), 500)) for corpus in corpora]


@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_pieces_and_log_probabilities_equal_those_of_transformers(name, real_rows):
    try:
        model = load_model(f"hf:{name}")
    except UserError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip(f"needs the network, to download {name}")
    codec = networks.codec_for(model.blueprint)
    texts = [row.article for rows in real_rows for row in rows]
    articles, _ = codec.articles(tf.constant(texts))
    theirs = np.where(articles.ids < codec.size, articles.ids - 1, 2)
    pieces = [row[:length].tolist() for row, length in zip(theirs, articles.lengths, strict=True)]
    for text, own in zip(texts, pieces, strict=True):
        if re.search(r"([A-Z])\1\1", text):  # an exact tie, as the recorder explains
            own.sort()
    digest = hashlib.sha256(json.dumps(pieces).encode()).hexdigest()
    assert digest == RECORDED[name]["pieces_sha256"]

    pairs = [row for rows in real_rows for row in rows[:3]]
    articles, tokens = codec.articles(tf.constant([row.article for row in pairs]))
    as_written = tf.fill([6], CASINGS.index("sentence"))
    ids, _, lengths = codec.summaries(
        tf.constant([row.summary for row in pairs]), articles, tokens, as_written
    )
    styled = networks.network_for(model.blueprint, {}).in_style("source")
    forced = styled.force(styled.encode(articles), ids[:, None], tf.ones(ids.shape)[:, None])
    for row, expected in enumerate(RECORDED[name]["log_probs"]):
        np.testing.assert_allclose(forced.log_probs[row, 0, : lengths[row]], expected, atol=1e-3)
