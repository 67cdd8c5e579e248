"""The pre-trained network, on a tiny checkpoint."""

import json
import re
import shutil

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests import support, tiny_t5
from tfsumm import api
from tfsumm.decoding.search.beam import beam_search
from tfsumm.decoding.search.hypotheses import Limits
from tfsumm.experiments import analysis
from tfsumm.experiments.analysis_options import AnalyzeOptions
from tfsumm.experiments.comparison import Comparison
from tfsumm.experiments.comparison_report import write_reports
from tfsumm.model import networks, roles
from tfsumm.model.compute import top_k
from tfsumm.model.random_streams import RandomStreams
from tfsumm.options.reading import ReadOptions
from tfsumm.options.train_config import TrainConfig
from tfsumm.storage import arrays
from tfsumm.storage.opening import load_model
from tfsumm.storage.run_folder import RunFolder
from tfsumm.text.casing import CASINGS
from tfsumm.text.vocabulary import START
from tfsumm.training.trainer import PhaseTrainer

SHORT = {"transfer_steps": 60, "transfer_eval_every": 30, "transfer_lr": 0.03, "accumulate": 1}
SHORT |= {"eval_size": 8, "tune_lengths": False, "max_enc_steps": 60, "report_split": "none"}
SHORT["checker"] = "none"


@pytest.fixture(scope="module")
def bare():
    return load_model(str(tiny_t5.checkpoint()))


@pytest.fixture(scope="module")
def tokenizer(bare):
    return networks.tokenizer_for(bare.model_config)


def encode(tokenizer, article, summary, casing="sentence"):
    articles, tokens = tokenizer.articles(tf.constant([article]))
    casing = tf.constant([CASINGS.index(casing)])
    return (
        articles,
        tokens,
        tokenizer.summaries(tf.constant([summary]), articles, tokens, casing),
        casing,
    )


@pytest.mark.parametrize(
    ("summary", "casing", "spelled"),
    [
        ("OWL ØRSTED CALLED ON MONDAY", "capitals", "owl Ørsted called on Monday"),
        ("The Owl Called Ørsted on Monday", "title", "the owl called Ørsted on Monday"),
        ("the owl ørsted went", "lower", "the owl Ørsted went"),
        ("The Owl went.\nЖук 😀 went.", "sentence", "The Owl went.\nЖук 😀 went."),
    ],
)
def test_a_summary_is_learned_as_its_article_spells_it_and_written_in_its_casing(
    tokenizer, summary, casing, spelled
):
    article = "The owl called Ørsted went to the {x} on Monday. Жук 😀"
    articles, tokens, (ids, _, lengths), casing = encode(tokenizer, article, summary, casing)
    ids, lengths = ids[:, None], lengths[:, None] - 1
    written = tokenizer.write(ids, lengths, ids, articles, tokens, casing)
    assert written.spelled.numpy()[0, 0].decode() == spelled
    assert written.text.numpy()[0, 0].decode() == summary


@pytest.mark.parametrize("word", ["Ørsted", "{x}", "ЖoЖa", "Zoë"])
def test_a_word_that_the_pieces_cannot_spell_is_copied_whole_once_begun(bare, tokenizer, word):
    articles, _, (ids, *_), _ = encode(tokenizer, f"The owl {word} went.", word)
    ids = ids.numpy()[0, :-1].tolist()
    begun = min(place for place, piece in enumerate(ids) if piece >= tokenizer.size) + (
        word != "Zoë"
    )
    bound = networks.network_for(bare.model_config, {}).bind_style("source")
    whole = tf.constant([[ids]])
    log_probs = bound.score(bound.encode(articles), whole, tf.ones(whole.shape)).log_probs
    assert ids[begun:] and np.all(log_probs[0, 0, begun:] > -1e-3) and log_probs[0, 0, 0] < -1


def test_the_encoder_is_told_of_line_breaks(tokenizer):
    articles, tokens, *_ = encode(tokenizer, "the owl went\nthe fox went\n\ncalled on", "")
    opening = np.flatnonzero(articles.opens[0])
    assert tokens.start.values.numpy()[opening].tolist() == [13, 27]


def test_the_reward_sees_words_in_any_case_and_no_marks(tokenizer):
    articles, _, first, _ = encode(tokenizer, "x", "Kalomi went, (Zuren) KALOMI.")
    keys, is_word = (
        part.numpy()[0, 0].tolist() for part in tokenizer.reference_words(first, articles)
    )
    assert is_word == [True] * 4 and keys[0] == keys[3] and len(set(keys)) == 3


class Reciter:
    """A `BoundNetwork` that would like to write `ids`, and else anything."""

    def __init__(self, ids):
        self.ids = tf.constant(ids)

    def start(self, encoded, hypotheses):
        return tf.zeros([hypotheses], tf.int32)

    def select(self, state, rows, articles=None):
        return tf.gather(state, rows)

    def step(self, encoded, state, previous):
        self.wanted = tf.reshape(tf.gather(self.ids, state), tf.shape(previous))
        self.pointing = None
        return state + 1, self

    def best(self, count, banned):
        probs = tf.one_hot(self.wanted, 200, 0.9, 1e-4)
        is_allowed = 1 - tf.reduce_max(tf.one_hot(banned, 200), axis=1, keepdims=True)
        return top_k(probs * is_allowed, count)


@pytest.mark.parametrize(
    ("summary", "kept"),
    [
        ("Kalomizuvo went and Kalomizuvo left", "Kalomizuvo went and Kalomizuvo left"),
        ("on the Kalomi went on the Kalomi", "on the Kalomi went on the"),
    ],
)
def test_repeats_are_blocked_by_the_word_and_not_the_piece(bare, tokenizer, summary, kept):
    ids, wanted = (
        encode(tokenizer, "x", text)[2].ids.numpy()[0].tolist() for text in (summary, kept)
    )
    limits = Limits(*map(tf.constant, ([0], [len(ids)], [1.0])))
    decode = type(bare.decode)(beam_size=1)
    found = beam_search(Reciter(ids), tokenizer, (), limits, decode).ids.numpy()[0, 0].tolist()
    same = next(
        (n for n, pair in enumerate(zip(ids, found, strict=False)) if pair[0] != pair[1]),
        len(found),
    )
    assert same == len(wanted) - 1


def test_a_shortlist_renormalizes_over_the_styles_pieces_the_first_ones_and_the_articles_own():
    model = tiny_t5.random_model()
    network = networks.network_for(model.model_config, model.weights)
    articles, *_ = encode(
        networks.tokenizer_for(model.model_config), "The owl went to the market.", ""
    )
    own = tuple(range(120, 160))
    network.usual_ids = {"source": tuple(range(100, 120)), "target": own}
    bound = network.bind_style(tf.constant("target"), 100)
    encoded, every = (
        bound.encode(articles),
        np.arange(model.pretrained.architecture.rows, dtype="int32"),
    )
    scores = bound.score(encoded, every[None, :, None], tf.ones([1, len(every), 1]))
    kept = np.exp(scores.log_probs).ravel() * np.isin(every, [*range(60), *own, *articles.ids[0]])
    _, following = bound.step(encoded, bound.start(encoded, 1), tf.constant([[START]]))
    probs, ids = (part.numpy().ravel() for part in following.best(20))
    assert kept.sum() < 0.99 and ids.tolist() == np.argsort(-kept)[:20].tolist()
    np.testing.assert_allclose(probs, kept[ids] / kept.sum(), rtol=1e-3)
    best = next(each for each in ids if each in own and each not in articles.ids[0])
    assert float(following.probability(best)[0, 0]) == pytest.approx(
        kept[best] / kept.sum(), rel=1e-3
    )
    assert best not in following.best(20, tf.constant([[best]], tf.int64))[1].numpy()


@pytest.mark.parametrize("stack", ["encoder/", "decoder/"])
def test_dropout_reaches_inside_the_layers_and_follows_the_row_not_the_shard(stack):
    class InsideOnly(RandomStreams):
        def drop(self, purpose, values):
            return super().drop(purpose, values) if purpose.startswith(stack) else values

    model = support.random_adapted(tiny_t5.checkpoint(), pointer_dropout=0.0)
    bound = networks.network_for(model.model_config, model.weights).bind_style("target")
    tokenizer = networks.tokenizer_for(model.model_config)

    def log_probs(rows, rate):
        streams = InsideOnly(tf.constant([1, 2], tf.int64), tf.constant(rows), 2, 60, rate)
        articles, _ = tokenizer.articles(tf.constant(["The owl went to the market."] * len(rows)))
        ids, encoded = articles.ids[:, None], bound.encode(articles, streams)
        return bound.score(encoded, ids, tf.ones(ids.shape), streams=streams).log_probs.numpy()

    first, second = log_probs([0, 1], 0.3)
    assert np.abs(first - second).max() > 0.01
    np.testing.assert_allclose(log_probs([1], 0.3)[0], second, atol=1e-4)
    np.testing.assert_allclose(*log_probs([0, 1], 0.0), atol=1e-4)


def test_some_training_rows_do_without_the_pointer_as_a_transformers_export_must():
    model = tiny_t5.random_model()
    texts = tf.constant(["The owl went to the market."] * 12)
    articles, _ = networks.tokenizer_for(model.model_config).articles(texts)

    def totals(weights, streams=None):
        bound, ids = (
            networks.network_for(model.model_config, weights).bind_style("target"),
            articles.ids[:, None],
        )
        scores = bound.score(bound.encode(articles), ids, tf.ones(ids.shape), streams=streams)
        return scores.log_probs.numpy().sum(axis=(1, 2))

    plain = {n: 0 * w if re.search("query|cues", n) else w for n, w in model.weights.items()}
    trained = totals(
        model.weights, RandomStreams(tf.constant([1, 2], tf.int64), tf.range(12), 12, 60)
    )
    with_it, without = (
        np.isclose(trained, totals(each), atol=1e-3) for each in (model.weights, plain)
    )
    assert with_it.any() and without.any() and (with_it ^ without).all()


def test_written_gradients_equal_finite_differences():
    model = tiny_t5.random_model()
    network = networks.network_for(model.model_config, model.weights)
    article = "The owl called Ørsted\nwent to the market."
    articles, _, (ids, *_), _ = encode(
        networks.tokenizer_for(model.model_config), article, "Ørsted on owl"
    )

    def loss():
        bound = network.bind_style("source")
        scores = bound.score(bound.encode(articles), ids[:, None], tf.ones(ids.shape)[:, None])
        return tf.reduce_sum(scores.coverage_loss()) - scores.likelihood

    variables = network.named_variables()
    with tf.GradientTape() as tape:
        value = loss()
    names = ["encoder/0/feed/in/down", "decoder/0/cross/memory/up", "decoder/0/feed/out/up"]
    names += ["attention/query", "attention/cues/kernel", roles.COVERAGE, "embedding/line_start"]
    for name, gradient in tape.gradient(value, {name: variables[name] for name in names}).items():
        norm, ends = float(tf.norm(gradient)), []
        for sign in (1, -1):
            variables[name].assign(model.weights[name] + sign * 1e-3 * gradient / norm)
            ends.append(float(loss()))
        variables[name].assign(model.weights[name])
        assert (ends[0] - ends[1]) / 2e-3 == pytest.approx(norm, rel=0.03, abs=0.01), name


def options_for(corpora, run_dir, **options):
    given = support.flagfile("t5_small.cfg") | SHORT | {"init_from": tiny_t5.checkpoint()}
    given["max_dec_steps"] = 128
    given["copy_cues"] = True  # a random T5 cannot copy without them, as a pre-trained one can
    return given | {"target": corpora["target"], "run_dir": run_dir} | options


@pytest.fixture(scope="module")
def adapted(corpora, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapted")
    support.train_here(options_for(corpora, folder, checkpoint_every=20))
    return folder


@pytest.mark.release
def test_a_checkpoint_with_no_flagfile_trains_by_the_recipe_that_ships(corpora, tmp_path):
    support.train_here(
        {"init_from": tiny_t5.checkpoint(), "target": corpora["target"], "run_dir": tmp_path}
    )
    options = RunFolder(tmp_path).config_for({}).as_dict()
    recipe = support.flagfile("t5_small.cfg") | {"init_from": str(tiny_t5.checkpoint())}
    assert options == options | TrainConfig.from_options(options | recipe).as_dict()
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    first, *_, last = (
        tf.make_ndarray(each.tensor_proto) for each in events.Tensors("validation_loss/target")
    )
    assert last < first - 0.3


def test_it_learns_from_a_target_alone_and_stores_the_checkpoint_once(adapted, bare):
    model, facts = load_model(str(adapted)), arrays.load(adapted / "best" / "final.npz")[1]
    assert facts["step"] > 0 and facts["rouge"]["target"] > 20
    assert (
        model.styles["target"].format.casing == "capitals"
        and model.styles["target"].generation.max_length < 60
    )
    assert (
        model.styles["source"].format.casing == "sentence" and model.pretrained == bare.pretrained
    )
    moved = {name for name, w in model.weights.items() if name.endswith("/up") and w.any()}
    assert moved and all(roles.role_of(name) is roles.Role.DELTA for name in moved)
    holders = [p.name for p in adapted.rglob("*.npz") if any("table" in n for n in np.load(p))]
    assert holders == ["pretrained.npz"]


def test_it_resumes_exactly_with_the_checkpoints_folder_gone(adapted, corpora, tmp_path):
    folder = shutil.copytree(adapted, tmp_path / "run")
    (folder / "checkpoints" / "transfer-60.npz").unlink()
    record = json.loads((folder / "run.json").read_text())
    record["options"]["init_from"] = "gone"
    (folder / "run.json").write_text(json.dumps(record))
    support.train_here({"run_dir": folder})
    ours, theirs = (support.arrays(f / "checkpoints/transfer-60.npz") for f in (folder, adapted))
    support.assert_same_arrays(ours, theirs)


@pytest.mark.release
def test_transfer_rl_with_a_source_and_coverage_on_two_devices(adapted, corpora, tmp_path):
    every = {"source": corpora["source"], "eta_start": 0.5, "eta_end": 0.5}
    every["mixed_precision"] = True
    given = options_for(
        corpora, tmp_path, init_from=adapted, dropout=0.1, coverage_steps=1, **every
    )
    prepared, (*_, phase) = support.prepare(given)
    trainer = PhaseTrainer(prepared.start, phase, support.cluster(2).strategy)
    measures, weights = trainer.take_step(0), trainer.weights()
    assert all(
        measures[f"{term}/{role}"] > 0 for term in ("cross_entropy", "coverage") for role in corpora
    )
    assert measures["sampled_reward/target"] > 0 and measures["self_critic/target"] != 0
    for name in (roles.COVERAGE, "decoder/0/self/in/up"):
        moves = [
            np.abs(weights[n] - prepared.start.weights[n]).max() for n in (name, f"offset/{name}")
        ]
        assert moves[1] == pytest.approx(20 * moves[0], rel=0.01) and moves[0] > 0


@pytest.mark.release
def test_it_takes_a_second_style_from_a_teacher_with_no_flagfile(adapted, corpora, tmp_path):
    teaching = {"teacher": support.RELEASED / "run", "teacher_input": corpora["source"]}
    given = {"init_from": adapted, "target": corpora["target"], "target_style": "second"}
    given |= SHORT | teaching | {"transfer_steps": 0, "distill_steps": 30, "run_dir": tmp_path}
    support.train_here(given)
    before, after = (load_model(str(folder)) for folder in (adapted, tmp_path))
    options = json.loads((tmp_path / "run.json").read_text())["options"]
    assert (options["eta_start"], options["batch_size"]) == (0, 8)  # those of t5_small.cfg
    assert list(after.styles) == ["source", "target", "second"]
    assert arrays.load(tmp_path / "best" / "distill.npz")[1]["step"] == 30
    for name, values in before.weights.items():
        is_own = roles.role_of(name) is roles.Role.DELTA
        assert np.array_equal(after.weights["earlier/target/" * is_own + name], values)


@pytest.mark.release
def test_compare_needs_no_source_and_trains_no_t5_from_nothing(corpora, tmp_path):
    given = options_for(corpora, tmp_path, finetune_lrs="1", transfer_steps=20)
    with pytest.raises(api.UserError, match="--experiments=scratch trains from nothing"):
        Comparison(given | {"experiments": "scratch"})
    results = Comparison(given | {"experiments": "transfer"}, support.traces()).run()
    rouge = {system["name"]: system["corpora"][0]["rouge1"] for system in results["systems"]}
    untrained = rouge["source only (out-of-domain)"]
    assert (
        min(rouge["cross-entropy, in the style's own weights"], rouge["fine-tune (mix-domain)"])
        > untrained + 5
    )
    report = write_reports(results, tmp_path)
    assert "target (target)" in report and "TransferRL" not in report
    assert re.search(r"source only.*not trained.*\n\| fine-tune.*transfer 20", report)


def test_analyze_reads_it(adapted, corpora):
    options = AnalyzeOptions(data=[corpora["target"]], model=adapted, samples=1)
    found = analysis.analyze(options, ReadOptions(), None, support.traces().summarizers)
    (sample,) = found["corpora"][0]["model"]["samples"]
    text = "".join(piece["before"] + piece["text"] for piece in sample["article"])
    assert text in [row["article"] for row in support.stories(12, "target", 2)]
    assert "".join(t["before"] + t["text"] for t in sample["summary"]).isupper()
    assert any(token["copied"] for token in sample["summary"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden_dim": 96}, "--hidden_dim=96 cannot apply to a T5"),
        ({"lr": 0.1}, "use --transfer_lr"),
        ({"extend_vocab": 5}, "--extend_vocab=5 cannot apply"),
        ({"freeze": "bridge"}, "--freeze=bridge: a T5's layers are"),
        ({"init_from": support.RELEASED / "run"}, "--rank=8 cannot apply to the LSTM"),
        ({"target": ""}, "--target is needed"),
    ],
)
def test_a_flag_that_cannot_apply_is_refused_by_name(corpora, tmp_path, options, message):
    with pytest.raises(api.UserError, match=message):
        support.train_here(options_for(corpora, tmp_path, **options))
