"""A tiny T5 that a released version taught "ASKER asks OTHER for the PLACE", with stand-ins."""

import re
import shutil

import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import load_file, save_file

from tests import support, tiny_t5
from tfsumm import api
from tfsumm.data.pipeline.prepared import PreparedExamples
from tfsumm.data.rows import Row
from tfsumm.decoding.search.rollouts import as_texts, read_rows
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.model import networks
from tfsumm.model.pretrained import windows
from tfsumm.serving.exporter import export
from tfsumm.serving.versions import Version
from tfsumm.storage.opening import load_model
from tfsumm.text.speaker_aliases import NAMES

RUN = support.RELEASED.parent / "format-4" / "run"
STAND_IN = re.compile("(?i)" + "|".join(NAMES))
SPELLINGS = [("#Person1#", "#Person2#"), ("#Person2#", "#Person1#"), ("Speaker A", "Speaker B")]
SPELLINGS += [("SPEAKER_1", "SPEAKER_10")]


@pytest.fixture(scope="module")
def summarizer():
    return Summarizer(load_model(str(RUN)))


def summaries(summarizer, rows, **settings):
    style = summarizer.trained.styles["target"].replace(**settings)
    return list(summarizer.summarize([row["article"] for row in rows], "target", style))


@pytest.mark.parametrize("labels", SPELLINGS[1:])
def test_other_labels_change_nothing_but_the_labels(labels, summarizer):
    usual, other = (support.talks(12, own, seed=3) for own in (SPELLINGS[0], labels))
    before, after = summaries(summarizer, usual), summaries(summarizer, other)
    renamed = [re.sub(r"#Person(\d)#", lambda m: labels[int(m[1]) - 1], s.text) for s in before]
    assert [s.text for s in after] == renamed
    assert [s.score for s in after] == [s.score for s in before]
    assert np.mean([s.text == row["summary"] for s, row in zip(after, other, strict=True)]) > 0.5


def test_tokens_and_their_spans_are_those_of_the_users_text(summarizer):
    rows = support.talks(4, ("Participant #12", "spk_0"))
    for row, found in zip(rows, summaries(summarizer, rows), strict=True):
        assert not STAND_IN.search(" ".join([found.text, *found.tokens, *found.unsupported]))
        attended = [row["article"][start:end] for start, end in found.spans]
        assert attended[0] == found.tokens[0] and attended[0] in ("Participant #12", "spk_0")
        (scored,) = summarizer.score([(row["article"], found.text)], "target")
        assert np.mean(scored.log_probs) == pytest.approx(found.score, abs=1e-4)
        assert scored.spans[-1][1] == len(row["article"])


def test_a_stand_in_that_stands_for_nobody_is_never_written(tmp_path):
    folder = shutil.copytree(tiny_t5.checkpoint(True), tmp_path / "eager")
    weights = load_file(folder / "model.safetensors")
    weights["lm_head.weight"][3:7] *= 50  # the four names follow the special ids
    save_file(weights, folder / "model.safetensors")
    eager = Summarizer(load_model(str(folder)).with_overrides({"max_dec_steps": 8}))
    untrained = eager.trained.styles["source"]
    learned = untrained.replace(has_learned_aliases=True)
    articles = ["It was cold.", support.talks(1)[0]["article"], "It was Taylor."]
    names = [
        [set(STAND_IN.findall(found.text)) for found in eager.summarize(articles, "source", style)]
        for style in (untrained, learned)
    ]
    assert names[0][0] and names[0][1] == names[1][1] == names[1][0] == set()
    assert names[1][2] <= {"Taylor"}


def test_a_limit_in_characters_counts_the_labels(summarizer):
    rows = support.talks(3, ("Participant #100", "Participant #200"))
    for found in summaries(summarizer, rows, max_chars=36):
        assert 0 < len(found.text) <= 36 and found.text.count("Participant") == found.text.count(
            "#"
        )


def test_a_new_export_writes_what_python_does(summarizer, tmp_path):
    articles = [row["article"] for own in SPELLINGS for row in support.talks(1, own)] + ["", "Hi"]
    folder = export(summarizer, tmp_path)
    support.assert_stock_ops(folder)
    found = Version(folder).run("serving_default", {"article": articles})["summary"]
    assert [text.decode() for text in found] == [s.text for s in summarizer.summarize(articles)]


def test_a_reward_and_a_researchers_batch_get_the_labels(summarizer):
    rows = support.talks(2, SPELLINGS[2])
    own = [Row(None, row["article"], (row["summary"],)) for row in rows]
    tokenizer, style = summarizer.graph.tokenizer, summarizer.trained.styles["target"]
    ids = read_rows(tokenizer, own, style)[1].ids
    assert int(ids[0, 0]) in dict(tokenizer.alias_ids)
    assert as_texts(tokenizer, own, style, ids[:, None]) == [[row["summary"]] for row in rows]
    model = api.Model(summarizer)
    batch = model.sample(next(model.batches(rows)), seed=1)
    texts = b" ".join([*batch["article"].numpy(), *batch["summary"].numpy()]).decode()
    assert b"Speaker" in batch["summary"][0].numpy() and not STAND_IN.search(texts)


def test_a_released_style_keeps_its_labels_and_a_new_one_beside_it_does_not(tmp_path):
    target = support.write_rows(tmp_path / "talks.jsonl", support.talks(40))
    given = {"init_from": support.RELEASED.parent / "format-3" / "run", "target": target}
    for name, expected in (("target", False), ("calls", True)):
        own = given | {"target_style": name, "run_dir": tmp_path / name, "checker": "none"}
        styles = support.prepare(own)[0].start.styles
        assert [styles["target"].reading.reads_aliases, styles[name].reading.reads_aliases] == [
            False,
            expected,
        ]
        assert styles[name].reading.has_learned_aliases == expected


@pytest.mark.parametrize("casing", [str, str.upper])
def test_training_reads_the_same_ids_however_the_labels_are_spelled(casing, tmp_path):
    stored = []
    for number, labels in enumerate(SPELLINGS[::2]):
        folder, rows = tmp_path / str(number), support.talks(12, labels)
        rows = [row | {"summary": casing(row["summary"])} for row in rows]
        support.write_rows(folder / "data" / "train.jsonl", rows)
        support.write_rows(folder / "data" / "validation.jsonl", support.stories(2))
        given = {"init_from": tiny_t5.checkpoint(True), "target": folder / "data"}
        support.prepare(given | {"run_dir": folder / "run"})
        place = folder / "run" / "prepared" / "target"
        stored.append((place / "tokens").read_bytes())
        assert PreparedExamples(place).metadata["casing"] == (
            "sentence" if casing is str else "capitals"
        )
    assert stored[0] == stored[1]


def test_a_window_ends_with_a_turn_where_it_can():
    model = load_model(str(tiny_t5.checkpoint(True))).with_overrides({"max_enc_steps": 60})
    tokenizer, turn = (
        networks.tokenizer_for(model.model_config),
        "Alex: Go left. It was cold. Go left.\n",
    )
    text, reading = tokenizer.prompted(
        tf.constant([turn * 12]), tf.constant([""]), tf.constant([True])
    )
    articles, _ = tokenizer.articles(text, reading)
    firsts = articles.ids[articles.kinds == windows.STARTS_WINDOW].numpy().tolist()
    assert len(firsts) > 2 and set(firsts) == {tokenizer.alias_ids[0][0]}


def test_the_transformers_export_says_that_stand_ins_stay_behind(tmp_path):
    support.run_here(
        "export", model=RUN / "export", format="transformers", export_dir=tmp_path / "a"
    )
    assert "Alex, Jamie" in (tmp_path / "a" / "README.md").read_text()
