"""A prompt with a row's fields in it, through training, scoring, teaching and the API."""

import json
import re

import numpy as np
import pytest
import tensorflow as tf

from tests import support
from tfsumm import api
from tfsumm.data.corpus import Corpus
from tfsumm.decoding.reading import windows
from tfsumm.model import networks
from tfsumm.options.reading import ReadOptions
from tfsumm.storage.opening import load_model
from tfsumm.training.trainer import PhaseTrainer


def asked(count, seed=0):
    """Each article twice, with two queries. It is longer than a window."""
    return [
        row | {"article": f"{row['article']} It was cold." * 2, "Query": query, "summary": query}
        for row in support.stories(count, seed=seed)
        for query in ("Who went {there}?", "When?")
    ]


def test_a_fields_text_is_no_template_and_a_missing_one_is_named(tmp_path):
    path = support.write_rows(tmp_path / "a.jsonl", asked(1))
    rows = Corpus(str(path), ReadOptions(), prompt="{{Q}} {query}").rows("train")
    assert [row.prompt for row in rows] == ["{Q} Who went {there}?", "{Q} When?"]
    with pytest.raises(api.UserError, match="row 1: the prompt needs the field 'topic'"):
        list(Corpus(str(path), ReadOptions(), prompt="{topic}").rows("train"))
    for template in ("{", "{}", "{a!r}", "{article}"):
        with pytest.raises(api.UserError, match="--prompt="):
            api.load(support.CHECKPOINTS / "t5", prompt=template)


@pytest.mark.release
def test_a_prompt_and_windows_train_are_stored_and_keep_an_article_on_one_side(tmp_path, caplog):
    target, archive = (support.write_rows(tmp_path / f"{n}.jsonl", asked(n, n)) for n in (10, 3))
    given = {
        "init_from": support.CHECKPOINTS / "t5",
        "target": target,
        "prompt": "{query}",
        "checker": "none",
    }
    given |= {"long_documents": "windows", "max_enc_steps": 60, "max_dec_steps": 20, "dropout": 0.1}
    given |= {"transfer_steps": 8, "accumulate": 1, "tune_lengths": False, "select_by": "loss"}
    support.train_here(given | {"run_dir": tmp_path / "run"})
    assert "target: 16 examples" in caplog.text and "do not fit" not in caplog.text
    assert re.search(r"About \d+ minutes? left", caplog.text)
    rows = json.loads((tmp_path / "run" / "prepared" / "validation.json").read_text())["target"]
    assert (len(rows), len({row[1] for row in rows}), len({row[3] for row in rows})) == (4, 2, 2)
    style = load_model(str(tmp_path / "run")).styles["target"]
    assert (style.reading.prompt, style.reading.strategy) == ("{query}", "windows")

    found = api.load(tmp_path / "run").summarize(asked(3, 3))
    done = support.run_here("summarize", model=tmp_path / "run", input=archive)
    scores = [row["score"] for row in support.json_lines(done.stdout)]
    # The command merges the adapters into the weights, which rounds the last bit differently.
    assert scores == pytest.approx([each.score for each in found], abs=1e-5)
    assert abs(scores[0] - scores[1]) > 1e-4
    assert api.evaluate(archive, model=tmp_path / "run")["corpora"][0]["count"] == 6
    with pytest.raises(api.UserError, match="needs the field 'query'"):
        api.evaluate(
            support.write_rows(archive, support.stories(2, seed=5)), model=tmp_path / "run"
        )


@pytest.mark.parametrize(("reading", "parts"), [("windows", 4), ("truncate", 2)])
def test_long_documents_are_trained_on_fewer_at_a_time(reading, parts, tmp_path):
    rows = [row | {"article": f"{row['article']} " * 200} for row in support.stories(12)]
    given = {"init_from": support.CHECKPOINTS / "t5", "run_dir": tmp_path / "run"}
    given |= {"target": support.write_rows(tmp_path / "long.jsonl", rows), "checker": "none"}
    given |= {"long_documents": reading, "batch_size": 4, "accumulate": 2, "max_enc_steps": 60}
    prepared, phases = support.prepare(given | {"transfer_batch_size": 0})
    trainer = PhaseTrainer(prepared.start, phases[0], support.cluster(1).strategy)
    assert trainer.parts == parts


@pytest.mark.parametrize("network", ["t5", "bart"])
def test_a_long_field_leaves_the_article_half_of_the_window(network):
    model = load_model(str(support.CHECKPOINTS / network)).with_overrides({"max_enc_steps": 60})
    articles = ["It was cold.", "It was cold. " * 99, "It was cold."]
    prompts = ["Who went? " * 99, "Who went? " * 99, "Who went?"]
    texts = map(tf.constant, (articles, prompts, [False] * 3))
    found = windows.read(networks.tokenizer_for(model.model_config), *texts)
    in_article = np.sum(found.character_offsets()[1].numpy() > 0, axis=1)
    assert found.share.numpy()[[0, 2]].tolist() == [1, 1] and 28 <= in_article[1] <= 30
    assert found.tokens.text[2].numpy() == b"Who went?\nIt was cold."
