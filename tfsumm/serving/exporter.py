"""Writing a SavedModel that stock TF-Serving loads: no XLA, no cuDNN, no Keras objects."""

import shutil
import tempfile
from pathlib import Path

import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from tfsumm import files
from tfsumm.decoding.graph import request_for, style_settings
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.storage import seen
from tfsumm.storage.opening import EXPORT_CARD, EXPORT_PIECES, export_versions

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"
MOST_REQUESTED_LENGTH = 400  # a row cannot ask for more, unless the model's own limit is higher
_WARMUP_ARTICLE = "The council met on Monday to discuss the new bridge. Work will begin in May."


def export(summarizer: Summarizer, export_dir: Path, known: seen.Seen | None = None) -> Path:
    """Publishes the next version in `export_dir`. A server never sees it half written."""
    export_dir.mkdir(parents=True, exist_ok=True)
    partial = Path(tempfile.mkdtemp(prefix=".partial-", dir=export_dir))
    try:
        staged = partial / "model"  # unlike `partial`, it is readable by a server's user
        with tf.device("CPU"):
            _write(summarizer, staged)
        if known is not None:
            seen.write(staged, known, is_export=True)
        while True:
            published = export_dir / str(max(export_versions(export_dir), default=0) + 1)
            try:
                return staged.rename(published)
            except OSError:
                if not published.is_dir():  # else another export took this number first
                    raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _write(summarizer: Summarizer, folder: Path) -> None:
    trained, graph = summarizer.trained, summarizer.graph
    names, styles = list(trained.styles), trained.styles.values()
    settings = [style_settings(trained.known_as(n), style) for n, style in trained.styles.items()]
    default = names.index(trained.style_named(None))
    longest = max(MOST_REQUESTED_LENGTH, trained.options.max_dec_steps)
    n_best = trained.decode.n_best or trained.decode.beam_size

    def strings(name: str) -> tf.TensorSpec:
        return tf.TensorSpec([None], tf.string, name)

    def numbers(name: str) -> tf.TensorSpec:
        return tf.TensorSpec([None], tf.int32, name)

    @tf.function(input_signature=[strings("article")], autograph=False)
    def serving_default(article: tf.Tensor) -> dict[str, tf.Tensor]:
        request = request_for(article, settings, tf.fill(tf.shape(article), default))
        found = graph.summarize(request, 1, styles)
        return {"summary": found["summary"][:, 0], "score": found["score"][:, 0]}

    options = [strings("style"), numbers("min_length"), numbers("max_length")]

    @tf.function(input_signature=[strings("article"), *options], autograph=False)
    def detailed(
        article: tf.Tensor, style: tf.Tensor, min_length: tf.Tensor, max_length: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        # An assertion would fail every row that a server batched with a bad one. So an unknown
        # style gets the default, lengths are clamped, and the reply names the style used.
        named = tf.reduce_max(tf.where(style[:, None] == names, tf.range(len(names)), -1), axis=1)
        chosen = tf.where(named < 0, default, named)
        request = request_for(article, settings, chosen)
        most = tf.minimum(tf.where(max_length > 0, max_length, request.max_length), longest)
        # The style's minimum gives way only to a row's own, lower, maximum.
        usual = tf.where(most < request.max_length, most // 2, request.min_length)
        least = tf.where(min_length > 0, min_length, tf.minimum(request.min_length, usual))
        found = graph.summarize(request._replace(min_length=least, max_length=most), n_best, styles)
        del found["spelled"], found["signs"]
        found = {k: tf.ensure_shape(v, [None, n_best, *v.shape[2:]]) for k, v in found.items()}
        every = tf.fill(tf.shape(article), ", ".join(names))
        return {**found, "style": tf.gather(names, chosen), "styles": every}

    module = tf.train.Checkpoint()
    module.weights = graph.network.named_variables() | graph.network.named_variables(frozen=True)
    module.text = graph.codec
    signatures = {"serving_default": serving_default, "detailed": detailed}
    save_options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(folder), signatures, save_options)
    files.write_json(folder / EXPORT_CARD, {"fingerprint": trained.fingerprint(), **trained.card()})
    if trained.pretrained:
        (folder / EXPORT_PIECES).write_bytes(trained.pretrained.piece_model)
    _write_warmup(folder / WARMUP_FILE)


def _write_warmup(path: Path) -> None:
    article = {"article": [_WARMUP_ARTICLE]}
    options = {"style": [""], "min_length": [0], "max_length": [0]}
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature, inputs in (("serving_default", article), ("detailed", article | options)):
            entry = prediction_log_pb2.PredictionLog()
            entry.predict_log.request.model_spec.signature_name = signature
            for name, values in inputs.items():
                entry.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(values))
            writer.write(entry.SerializeToString())
