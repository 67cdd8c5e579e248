"""Checkpoints as people have them, and the ones that `export --format=transformers` writes."""

import dataclasses
import hashlib
import http.server
import json
import shutil
import threading

import huggingface_hub
import numpy as np
import pytest
import sentencepiece
import tensorflow as tf
from safetensors.numpy import load_file, save_file

from tests import support, tiny_t5
from tfsumm import api
from tfsumm.model import networks
from tfsumm.serving import checkpoint_exporter
from tfsumm.storage import arrays
from tfsumm.storage.opening import load_model
from tfsumm.training.setup import inheritance


def changed(name, folder, files=None, tensors=None, **config):
    """A copy of a tiny checkpoint. A file or a tensor that is given as None is removed."""
    folder = shutil.copytree(support.CHECKPOINTS / name, folder / name)
    for file in ("config.json", "generation_config.json"):
        (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | config))
    if tensors:
        merged = load_file(folder / "model.safetensors") | tensors
        save_file({k: v for k, v in merged.items() if v is not None}, folder / "model.safetensors")
    for file, contents in (files or {}).items():
        (folder / file).unlink() if contents is None else (folder / file).write_bytes(contents)
    return folder


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("t5", {"model_type": "pegasus"}, "of type pegasus; tfsumm reads t5, mt5, bart"),
        ("t5", {"files": {"config.json": b"["}}, "config.json is not a JSON object"),
        ("t5", {"d_model": None}, "config.json is not that of a T5"),
        ("t5", {"files": {"model.safetensors": b"cut"}}, "is damaged"),
        ("t5", {"files": {"model.safetensors": None, "pytorch_model.bin": b""}}, "Pickled weights"),
        ("t5", {"files": {"tokenizer.json": None}}, "has no tokenizer.json, nor spiece.model"),
        ("t5", {"files": {"spiece.model": b"cut"}}, "tokenizer's files are damaged"),
        ("t5", {"quantization_config": {}}, "is quantized"),
        ("t5", {"tensors": {"shared.weight": np.int8([1])}}, "is quantized .shared.weight is I8"),
        ("t5", {"tie_word_embeddings": False}, "disagrees with the tensors, which lack lm_head"),
        ("t5", {"num_heads": 4, "d_kv": 2}, r"disagrees with the tensors: .* is \(32, 2\)"),
        ("t5", {"eos_token_id": 5}, "ends a text with 1, and not 5"),
        ("t5-in-shards", {"num_layers": 1}, "disagrees with the tensors, which also have"),
        (
            "t5-in-shards",
            {"files": {"model-00002-of-00004.safetensors": None}},
            "has no model-00002",
        ),
        ("bart", {"vocab_size": 50265}, "the tokenizer is not this model's"),
        ("bart", {"decoder_ffn_dim": 8}, "disagrees with the tensors"),
    ],
)
def test_a_checkpoint_that_would_be_misread_is_refused(name, changes, cause, tmp_path):
    with pytest.raises(api.UserError, match=cause):
        load_model(str(changed(name, tmp_path, **changes)))


@pytest.mark.parametrize("beside", [{}, {"tokenizer.json": None}])
def test_another_models_pieces_are_refused(beside, tmp_path):
    theirs = {"spiece.model": (tiny_t5.checkpoint() / "spiece.model").read_bytes()}
    with pytest.raises(api.UserError, match=r"of different models|is not this model's"):
        load_model(str(changed("t5", tmp_path, theirs | beside)))


def test_other_special_ids_are_taken_from_the_config_and_the_tokenizer(tmp_path):
    with (tmp_path / "pieces").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(row["article"] for row in support.stories(40)),
            model_writer=file,
            vocab_size=73,
            **{"unk_id": 0, "bos_id": 1, "eos_id": 2, "pad_id": 3, "minloglevel": 2},
        )
    files = {"tokenizer.json": None, "spiece.model": (tmp_path / "pieces").read_bytes()}
    ids = {"eos_token_id": 2, "pad_token_id": 3, "decoder_start_token_id": 3}
    model = load_model(str(folder := changed("t5", tmp_path, files, **ids)))
    text = "The owl went to the Ж market."
    ours = (
        networks.tokenizer_for(model.model_config).articles(tf.constant([text]))[0].ids.numpy()[0]
    )
    table = model.pretrained.weights["embedding/table"]()
    theirs = sentencepiece.SentencePieceProcessor(model_proto=files["spiece.model"]).encode(text)
    rows = [*np.where(ours < len(table), ours, 0), 2, 3]  # and START and STOP
    expected = load_file(folder / "model.safetensors")["shared.weight"][[*theirs, 3, 2]]
    np.testing.assert_array_equal(table[rows], expected)


@pytest.mark.release
def test_a_summarizers_own_search_holds_until_the_user_or_the_data_says_otherwise(
    corpora, tmp_path
):
    search = {"num_beams": 3, "min_length": 30, "max_length": 50, "length_penalty": 2.0}
    folder = changed("bart", tmp_path, **search)
    model = load_model(str(folder))
    assert (
        model.decode.beam_size,
        *dataclasses.astuple(model.styles["source"].generation)[:3],
    ) == (
        3,
        28,
        48,
        2,
    )
    assert model.with_overrides({"min_dec_steps": 4}).styles["source"].generation.min_length == 4
    with pytest.raises(
        api.UserError, match="--max_enc_steps=127: this checkpoint has positions for"
    ):
        model.with_overrides({"max_enc_steps": 127})

    given = {"init_from": folder, "target": corpora["target"], "run_dir": tmp_path / "run"}
    with pytest.raises(api.UserError, match="--copy_cues cannot apply to a BART"):
        support.train_here(given | {"copy_cues": True})
    quick = {"transfer_steps": 20, "transfer_lr": 0.03, "accumulate": 1, "eval_size": 4}
    quick |= {"tune_lengths": False, "select_by": "loss", "long_documents": "truncate"}
    support.train_here(given | quick | {"checker": "none"})
    (tmp_path / "run" / "config.json").write_text("{}")  # a user's own file hides no run
    styles = load_model(str(tmp_path / "run")).styles
    assert styles["source"] == model.styles["source"]
    assert (styles["target"].generation.min_length, styles["target"].generation.length_penalty) == (
        2,
        1,
    )
    assert arrays.load_metadata(tmp_path / "run" / "best" / "transfer.npz")["step"] == 20

    options = {"model": tmp_path / "run", "export_dir": tmp_path / "out", "format": "transformers"}
    support.run_here("export", **options)
    card = (tmp_path / "out" / "README.md").read_text()
    assert "summary.upper()" in card and "On 4 validation rows" in card and "owl" not in card
    assert "is not empty" in support.run_here("export", status=2, **options).stderr


@pytest.mark.parametrize("name", ["t5", "t5-own-head", "mt5", "bart"])
def test_a_merged_checkpoint_has_its_styles_adapters_and_the_originals_layout(name, tmp_path):
    model = support.random_adapted(support.CHECKPOINTS / name)
    folder = checkpoint_exporter.export(model, "target", "", tmp_path / "out")
    ours, theirs = (
        load_file(f / "model.safetensors") for f in (folder, support.CHECKPOINTS / name)
    )
    assert {k: v.shape for k, v in ours.items()}.items() >= {
        k: v.shape for k, v in theirs.items()
    }.items()
    merged = load_model(str(folder))
    assert merged.pretrained.architecture == model.pretrained.architecture

    def log_probs(model, weights, style):
        articles, _ = networks.tokenizer_for(model.model_config).articles(
            tf.constant(["Ann met on May."])
        )
        bound, ids = (
            networks.network_for(model.model_config, weights).bind_style(style),
            articles.ids[:, None],
        )
        return bound.score(bound.encode(articles), ids, tf.ones(ids.shape)).log_probs

    adapters = model.family.without_pointer(model.weights)
    found = log_probs(merged, {}, "source")
    np.testing.assert_allclose(found, log_probs(model, adapters, "target"), atol=1e-4)
    assert np.abs(found - log_probs(model, adapters, "source")).max() > 1e-3


def test_a_checkpoint_goes_into_the_folder_as_it_is_and_bans_only_what_its_style_does(tmp_path):
    origin = changed(
        "bart", tmp_path, {"README.md": b"---\nlicense: mit\n---\n"}, no_repeat_ngram_size=3
    )
    (theirs := tmp_path / ".partial-download" / "model").mkdir(parents=True)
    (private := tmp_path / "private").mkdir(0o700)
    (link := tmp_path / "link").symlink_to(private)
    model = load_model(str(origin))
    checkpoint_exporter.export(model, "source", str(origin), link)
    assert theirs.is_dir() and link.is_symlink() and private.stat().st_mode & 0o777 == 0o700
    card = huggingface_hub.metadata_load(private / "README.md")
    assert (card["base_model"], card["license"]) == ("bart", "mit")

    style = model.styles["source"].replace(banned_repeat=6)
    trained = dataclasses.replace(model, styles={"source": style})
    folders = (private, checkpoint_exporter.export(trained, "source", "", tmp_path / "new"))
    searches = (json.loads((each / "generation_config.json").read_text()) for each in folders)
    assert [search.get("no_repeat_ngram_size") for search in searches] == [3, None]


def test_each_of_q_k_and_v_has_an_adapter_of_the_whole_rank():
    weights = support.random_adapted(support.CHECKPOINTS / "t5", rank=3).weights
    assert weights["encoder/0/self/in/down"].shape == (16, 9)
    assert weights["encoder/0/self/in/up"].shape == (3, 24)


COMMITS = {"main": "a" * 40, "v1": "b" * 40}


class Hub(http.server.BaseHTTPRequestHandler):
    """Its `main` is the tiny BART and its `v1` the tiny T5. `gated` wants a token."""

    def do_HEAD(self):
        _, _, repository, _, revision, file = self.path.partition("?")[0].split("/")
        self.server.asked.append(revision)
        commit = COMMITS.get(revision, revision)
        path = support.CHECKPOINTS / ("bart" if commit == COMMITS["main"] else "t5") / file
        status, error = (200, "") if path.is_file() else (404, "EntryNotFound")
        if commit not in COMMITS.values():
            status, error = 404, "RevisionNotFound"
        if repository == "gated" and self.headers["Authorization"] != "Bearer mine":
            status, error = 401, "GatedRepo"
        if repository == "refusing" and file == "generation_config.json":
            status, error = 403, "Forbidden"
        body = b"" if error else path.read_bytes()
        self.send_response(status)
        headers = {
            "X-Repo-Commit": commit,
            "ETag": hashlib.sha1(body).hexdigest(),
            "Content-Length": len(body),
        }
        for name, value in (headers | {"X-Error-Code": error}).items():
            self.send_header(name, str(value))
        self.end_headers()
        return body

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


def test_the_hub_with_a_revision_a_token_and_no_network(tmp_path, monkeypatch):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.asked, download = [], huggingface_hub.hf_hub_download
    threading.Thread(target=server.serve_forever, daemon=True).start()
    place = {"endpoint": f"http://127.0.0.1:{server.server_port}", "cache_dir": tmp_path}
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda *a, **k: download(*a, **k, **place)
    )
    monkeypatch.setattr("time.sleep", lambda _: None)
    try:
        assert load_model("hf:me/open@v1").family.model_type == "t5"
        assert server.asked[0] == "v1" and set(server.asked[2:]) == {COMMITS["v1"]}
        assert load_model("hf:me/open").family.model_type == "bart"
        for name in ("hf:me/open@v2", "hf:not a/valid/name"):
            with pytest.raises(api.UserError, match="no such public model or revision"):
                load_model(name)
        with pytest.raises(api.UserError, match=r"is gated: .* HF_TOKEN"):
            load_model("hf:me/gated")
        with pytest.raises(api.UserError, match=r"refuses generation_config\.json"):
            load_model("hf:me/refusing")
        monkeypatch.setenv("HF_TOKEN", "mine")
        assert load_model("hf:me/gated").family.model_type == "bart"
    finally:
        server.shutdown()
        server.server_close()
    assert load_model("hf:me/open").family.model_type == "bart"
    with pytest.raises(api.UserError, match=r"could not be downloaded.*Connect to the network"):
        load_model("hf:me/other")


def test_a_multilingual_network_is_given_no_english_checker():
    recipes = [
        inheritance.with_recipe({}, load_model(str(support.CHECKPOINTS / n))) for n in ("t5", "mt5")
    ]
    assert ["checker" in recipe for recipe in recipes] == [True, False]
