"""Writes a SavedModel that stock TF-Serving loads: no XLA, no cuDNN, no Keras objects."""

import errno
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from tfsumm import files
from tfsumm.checking.checker import Checker
from tfsumm.checking.network_checker import NetworkChecker
from tfsumm.checking.opening import checker_for, name_for
from tfsumm.decoding.graph import checked
from tfsumm.decoding.outputs import NO_SOURCES
from tfsumm.decoding.reading import fields
from tfsumm.decoding.request import Request, request_for
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.model.base.network import Network
from tfsumm.options.chat import is_chat
from tfsumm.options.checking import NO_CHAT_CHECKER
from tfsumm.serving.shared_weights import link_to_run
from tfsumm.storage import exports
from tfsumm.storage.trained import TrainedModel

log = logging.getLogger(__name__)

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"
MOST_REQUESTED_LENGTH = 400  # a row cannot ask for more, unless the model's own limit is higher
_ONE_SUMMARYS_OUTPUTS = ("summary", "score", "unsupported", "cut", "read_share", "risk")
_WARMUP_ARTICLE = "The council met on Monday to discuss the new bridge. Work will begin in May."


def export(summarizer: Summarizer, export_dir: Path) -> Path:
    """Publishes the next version in `export_dir`. A server never sees it half written."""
    with exports.staging(export_dir) as staged:
        try:
            with tf.device("CPU"), files.plain_path(staged) as name:
                _write(summarizer, Path(name))
        except tf.errors.OpError as error:
            is_full = isinstance(error, tf.errors.ResourceExhaustedError)
            cause = error.message.rpartition("; ")[2].partition("\n")[0]
            raise OSError(errno.ENOSPC if is_full else errno.EIO, cause, str(export_dir)) from None
        return exports.publish(staged, export_dir)


def checker_to_export(
    given: Mapping[str, Any], model: TrainedModel, model_path: str = ""
) -> Checker | None:
    """Opens the `given` checker, or else the model's own, unless it is a chat model."""
    if is_chat(name_for(given, model_path)):
        log.warning("warning: the export will give no verdicts. %s", NO_CHAT_CHECKER)
        return None
    return checker_for(given, model_path, model)


def holding(model: TrainedModel, checker: Checker | None, export_dir: Path) -> Path | None:
    """Returns the newest version in `export_dir`, if it is whole and is an export of those two."""
    newest = next(reversed(exports.versions(export_dir).values()), None)
    try:
        is_same = newest and exports.read_metadata(newest)["fingerprint"] == _fingerprint(
            model, checker
        )
    except files.DamagedFile:
        return None
    return newest if is_same else None


def _fingerprint(model: TrainedModel, checker: Checker | None) -> str:
    return model.fingerprint() + (f"{checker.fingerprint()}{checker.threshold}" if checker else "")


def _write(summarizer: Summarizer, folder: Path) -> None:
    trained, graph = summarizer.trained, summarizer.graph
    names, styles = list(trained.styles), trained.styles.values()
    settings = [(trained.network_name(n), style) for n, style in trained.styles.items()]
    templates = [style.reading.prompt for style in styles]
    default = names.index(trained.style_named(None))
    longest = max(MOST_REQUESTED_LENGTH, trained.options.max_dec_steps)
    n_best = trained.decode.n_best or trained.decode.beam_size

    def strings(name: str) -> tf.TensorSpec:
        return tf.TensorSpec([None], tf.string, name)

    def numbers(name: str) -> tf.TensorSpec:
        return tf.TensorSpec([None], tf.int32, name)

    def request_in(chosen: tf.Tensor, article: tf.Tensor, inputs: Any) -> tuple[Request, tf.Tensor]:
        """Builds the request, and returns it with the name of any prompt field that a row lacks.

        Such a row is emptied.
        """
        prompt, missing = fields.filled(templates, chosen, inputs)
        return request_for(tf.where(missing == "", article, ""), settings, chosen, prompt), missing

    @tf.function(input_signature=[strings("article")], autograph=False)
    def serving_default(article: tf.Tensor) -> dict[str, tf.Tensor]:
        request, _ = request_in(tf.fill(tf.shape(article), default), article, {})
        outputs = graph.summarize(request, 1, styles)
        return {"summary": outputs["summary"][:, 0], "score": outputs["score"][:, 0]}

    options = [strings("style"), numbers("min_length"), numbers("max_length")]

    def in_detail(
        article: tf.Tensor,
        style: tf.Tensor,
        min_length: Any,
        max_length: Any,
        inputs: Any,
        checker: Checker | None = None,
        with_sources: bool = False,
    ) -> dict[str, tf.Tensor]:
        # An assertion would fail every row that a server batched with a bad one. So a row with
        # an unknown style comes back empty, and lengths are clamped.
        named = tf.reduce_max(tf.where(style[:, None] == names, tf.range(len(names)), -1), axis=1)
        chosen, is_unknown = tf.where(named < 0, default, named), (named < 0) & (style != "")
        request, missing = request_in(chosen, tf.where(is_unknown, "", article), inputs)
        # By passages, a row's limit is on the gathered summary, and it has no minimum.
        is_gathered = request.reading.by_passages
        whole = tf.where(max_length > 0, max_length, request.generation.most_gathered)
        min_length, max_length = (tf.where(is_gathered, 0, n) for n in (min_length, max_length))
        request = request.generating(most_gathered=whole)
        most = tf.minimum(
            tf.where(max_length > 0, max_length, request.generation.max_length), longest
        )
        # The style's minimum gives way only to a row's own, lower, maximum.
        usual = tf.where(
            most < request.generation.max_length, most // 2, request.generation.min_length
        )
        least = tf.where(
            min_length > 0, min_length, tf.minimum(request.generation.min_length, usual)
        )
        share = tf.where(min_length > 0, 0.0, request.generation.min_share)
        request = request.generating(min_length=least, min_share=share, max_length=most)
        if checker or with_sources:
            outputs, verdict = graph.summarize(request, 1, styles), {}
            if checker:
                outputs, verdicts = checked(request, outputs, checker)
                doubtful = verdicts.doubtful(checker.threshold)
                verdict = {"support": verdicts.support, "doubtful": doubtful}
            wanted = [*_ONE_SUMMARYS_OUTPUTS, *(NO_SOURCES if with_sources else ())]
            outputs = {name: outputs[name][:, 0] for name in wanted} | verdict
        else:
            outputs = graph.summarize(request, n_best, styles)
            outputs = {
                k: v for k, v in outputs.items() if k not in ("spelled", "signs", *NO_SOURCES)
            }
            outputs = {
                k: tf.ensure_shape(v, [None, n_best, *v.shape[2:]]) for k, v in outputs.items()
            }
        every = tf.fill(tf.shape(article), ", ".join(names))
        used = tf.where(is_unknown, "", tf.gather(names, chosen))
        return {**outputs, "style": used, "styles": every, "missing_field": missing}

    @tf.function(input_signature=[strings("article"), *options], autograph=False)
    def detailed(
        article: tf.Tensor, style: tf.Tensor, min_length: tf.Tensor, max_length: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        return in_detail(article, style, min_length, max_length, {})

    field_inputs = fields.input_names(templates)

    def with_fields(checker: Checker | None, with_sources: bool = False) -> Any:
        def run(article: tf.Tensor, style: tf.Tensor, *values: tf.Tensor) -> dict[str, Any]:
            usual = tf.zeros(tf.shape(article), tf.int32)
            inputs = dict(zip(field_inputs, values, strict=True))
            return in_detail(article, style, usual, usual, inputs, checker, with_sources)

        tensor_specs = list(map(strings, ["article", "style", *field_inputs]))
        return tf.function(run, input_signature=tensor_specs, autograph=False)

    module = tf.train.Checkpoint()
    module.weights = _variables(graph.network)
    module.text = graph.tokenizer
    signatures = {"serving_default": serving_default, "detailed": detailed}
    signatures |= {"fields": with_fields(None)} if field_inputs else {}
    checker, metadata = summarizer.checker, trained.metadata()
    tokenizers = {exports.EXTRAS: trained.pretrained}
    if checker:
        assert isinstance(checker, NetworkChecker)
        signatures["checked"], module.checker_text = with_fields(checker), checker.tokenizer
        shared = set(map(id, module.weights.values()))
        module.checker = {
            n: v for n, v in _variables(checker.network).items() if id(v) not in shared
        }
        metadata |= {"checker": checker.trained.metadata(), "support_threshold": checker.threshold}
        tokenizers[exports.CHECKER] = checker.checkpoint
    if any(style.reading.passage_bytes for style in styles):
        signatures["sources"] = with_fields(checker, with_sources=True)
    save_options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(folder), signatures, save_options)
    if trained.pretrained and trained.pretrained.file:
        link_to_run(folder, trained.pretrained.file, dict(module.weights))
    identity = {"fingerprint": _fingerprint(trained, checker), "files": exports.file_sizes(folder)}
    files.write_json(folder / exports.METADATA, identity | metadata)
    for destination, pretrained in tokenizers.items():
        (folder / destination).mkdir(exist_ok=True)
        for name, contents in pretrained.tokenizer_files.items() if pretrained else ():
            (folder / destination / name).write_bytes(contents)
    _write_warmup(folder / WARMUP_FILE, list(signatures), field_inputs)


def _variables(network: Network) -> dict[str, tf.Variable]:
    return network.named_variables() | network.named_variables(frozen=True)


def _write_warmup(path: Path, signatures: list[str], field_inputs: list[str]) -> None:
    article = {"article": [_WARMUP_ARTICLE]}
    options = {"style": [""], "min_length": [0], "max_length": [0]}
    requests: dict[str, Any] = {"serving_default": article, "detailed": article | options}
    for signature in signatures[len(requests) :]:
        requests[signature] = article | {"style": [""]} | {name: ["text"] for name in field_inputs}
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature, inputs in requests.items():
            entry = prediction_log_pb2.PredictionLog()
            entry.predict_log.request.model_spec.signature_name = signature
            for name, values in inputs.items():
                entry.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(values))
            writer.write(entry.SerializeToString())
