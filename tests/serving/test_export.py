import shutil
import signal

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_serving.apis import prediction_log_pb2
from tensorflow_serving.config import model_server_config_pb2

from tests import support, tiny_t5
from tfsumm import api
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.model import networks
from tfsumm.serving import exporter
from tfsumm.serving.batching_parameters import read_batching_parameters
from tfsumm.serving.versions import Version, Versions
from tfsumm.storage import exports, opening

ARTICLES = [row["article"] for row in support.stories(5, seed=9)] + ["", "Où est Zoë ?"]


def test_a_model_and_its_checker_each_keep_their_own_pieces(tmp_path):
    folders = (tiny_t5.checkpoint(), support.RELEASED.parent / "format-4" / "run")
    module, text = tf.train.Checkpoint(), tf.constant(["Ann called the owl. " + ARTICLES[0]])
    module.codecs = [
        networks.tokenizer_for(opening.load_model(str(f)).model_config) for f in folders
    ]
    module.split = tf.function(lambda: [c.tokenize(text)[0].values for c in module.codecs], [])
    tf.saved_model.save(module, tmp_path)
    ours, loaded = (
        [ids.numpy().tolist() for ids in each.split()]
        for each in (module, tf.saved_model.load(tmp_path))
    )
    assert loaded == ours and ours[0] != ours[1]


def test_a_released_model_keeps_its_tokenizer(exported):
    assert support.normalization_forms(exported) == {b"NFKC"}


@pytest.fixture(scope="module")
def detailed(exported):
    loaded = tf.saved_model.load(str(exported))

    def call(articles, style="", min_length=0, max_length=0):
        options = {"style": style, "min_length": min_length, "max_length": max_length}
        columns = {
            k: tf.constant(v if isinstance(v, list) else [v] * len(articles))
            for k, v in options.items()
        }
        outputs = loaded.signatures["detailed"](article=tf.constant(articles), **columns)
        return {name: tensor.numpy() for name, tensor in outputs.items()}

    return call


def test_each_row_has_its_own_options(detailed, model):
    found = detailed(
        ARTICLES[:1] * 4, ["source", "", "target", "target"], [0, 0, 8, -5], [0, 2, 10**9, -1]
    )
    assert all(len(values) == 4 for values in found.values())
    assert found["style"].tolist() == [b"source", b"target", b"target", b"target"]
    for row, style in ((0, "source"), (3, "target")):
        assert found["summary"][row, 0].decode() == model.summarize(ARTICLES[:1], style)[0].text
    assert found["length"][1].max() <= 2 and found["length"][2].min() >= 8
    assert len(set(found["summary"][0])) == 4 and np.all(np.diff(found["score"][0]) <= 0)


def test_a_row_with_a_mistyped_style_comes_back_empty(detailed):
    found = detailed(ARTICLES[:1] * 2, ["taget", "target"])
    assert found["style"].tolist() == [b"", b"target"]
    assert not any(found["summary"][0]) and all(found["summary"][1])


def test_naming_a_style_changes_no_summary(model, tmp_path):
    trained = model._summarizer.trained.with_overrides({"min_dec_steps": 8})
    summarizer = Summarizer(trained, graph=model._summarizer.graph)
    served = Version(exporter.export(summarizer, tmp_path))
    article = {"article": ARTICLES[:1]}
    named = served.run(
        "detailed", article | {"style": ["target"], "min_length": [0], "max_length": [0]}
    )
    (offline,) = summarizer.summarize(ARTICLES[:1])
    assert named["length"][0, 0] >= 8
    assert named["summary"][0, 0].decode() == offline.text


def test_spans_count_characters(detailed):
    article = "Très 😀 cold. The owl called Şebnem went to the market on Friday."
    found = {
        name: values[0, 0]
        for name, values in detailed([article], "source").items()
        if values.ndim > 1
    }
    assert (
        found["tokens"][0].decode()
        == article[found["span_start"][0] : found["span_end"][0]]
        == "Şebnem"
    )
    assert found["p_gen"][0] < 0.5 < found["p_gen"][1]


def test_any_row_works_and_leaves_its_neighbours_alone(detailed):
    odd = [
        b"",
        b" \n",
        b"\xff\xfe broken \xc3",
        b"\0",
        b"word " * 10**6,
        b"x" * 5 * 10**6,
        b"\xcc\x81" * 10**6,
    ]
    found = detailed([ARTICLES[0].encode(), *odd])
    assert found["summary"][0, 0] == detailed(ARTICLES[:1])["summary"][0, 0]
    assert found["summary"][1:3, 0].tolist() == [b"", b""]
    assert np.isfinite(found["score"]).all()
    assert all(isinstance(text.decode(), str) for text in found["summary"].ravel())


def test_warm_up_covers_both_signatures(exported):
    records = tf.data.TFRecordDataset(str(exported / "assets.extra" / "tf_serving_warmup_requests"))
    logs = [prediction_log_pb2.PredictionLog.FromString(record.numpy()) for record in records]
    signatures = support.meta_graph(exported).signature_def
    requests = {
        log.predict_log.request.model_spec.signature_name: log.predict_log.request for log in logs
    }
    assert {name: set(request.inputs) for name, request in requests.items()} == {
        name: set(signatures[name].inputs) for name in ("serving_default", "detailed")
    }


def test_a_version_appears_only_when_whole(model, tmp_path, monkeypatch):
    (tmp_path / "7").mkdir()
    seen = []

    def write(_, folder):
        seen.extend(path.name for path in tmp_path.iterdir() if path.name.isdigit())

    monkeypatch.setattr(exporter, "_write", write)
    assert model.export(tmp_path) == tmp_path / "8"
    assert seen == ["7"] and sorted(path.name for path in tmp_path.iterdir()) == ["7", "8"]


def test_what_a_killed_export_left_is_removed_and_one_in_progress_is_not(tmp_path):
    (tmp_path / ".partial-dead" / "model").mkdir(parents=True)
    with exports.staging(tmp_path) as first, exports.staging(tmp_path):
        assert first.is_dir() and len(list(tmp_path.iterdir())) == 2
    with pytest.raises(api.Interrupted), exports.staging(tmp_path):
        signal.raise_signal(signal.SIGTERM)
    assert not list(tmp_path.iterdir())
    (theirs := tmp_path / ".partial-theirs" / "notes").mkdir(parents=True)
    with exports.staging(tmp_path):
        assert theirs.is_dir()


def test_a_full_disk_is_one_line_and_leaves_nothing(tmp_path, monkeypatch):
    def fail(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "variables; No space left on device")

    monkeypatch.setattr(tf.saved_model, "save", fail)
    done = support.run_here("export", model=support.RELEASED / "run", export_dir=tmp_path, status=2)
    assert "No space left on device" in done.stderr and not list(tmp_path.iterdir())


def test_an_export_is_served_from_any_folder_and_again_when_it_is_replaced(exported, tmp_path):
    base = tmp_path / "Projekt [2026]"
    shutil.copytree(support.RELEASED / "run" / "export", base)
    assert api.load(base).styles == ("source", "target")
    served = Versions(base)
    served.refresh()
    first = served.current
    served.refresh()
    assert served.current is first and "risk" not in first.signatures["detailed"].outputs
    shutil.rmtree(base / "1")
    shutil.copytree(exported, base / "1")
    served.refresh()
    assert "risk" in served.current.signatures["detailed"].outputs


def test_an_export_opens_as_a_model(exported, model):
    assert api.load(exported.parent).summarize(ARTICLES) == model.summarize(ARTICLES)


def test_the_model_config_parses_with_the_official_proto():
    text = (support.ROOT / "export" / "models.config").read_text()
    parsed = text_format.Parse(text, model_server_config_pb2.ModelServerConfig())
    assert parsed.model_config_list.config[0].name == "tfsumm"


def test_the_batching_config_parses_and_a_misspelt_field_does_not(tmp_path):
    assert (
        read_batching_parameters(support.ROOT / "export" / "batching.config").max_batch_size == 32
    )
    path = tmp_path / "batching"
    path.write_text("max_batch_size { value: 8 } allowed_batch_sizes: [4, 8]")
    assert read_batching_parameters(path).max_batch_size == 8
    path.write_text("max_batch { value: 8 }")
    with pytest.raises(api.UserError, match='no field named "max_batch"'):
        read_batching_parameters(path)
