"""What every network must do behind the seam."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from tests import placement, support, tiny_t5
from tfsumm.data.rows import Row
from tfsumm.decoding.reading import windows
from tfsumm.decoding.request import request_for
from tfsumm.decoding.search import batch_search, stopping
from tfsumm.decoding.search.beam import beam_search
from tfsumm.decoding.search.hypotheses import Limits
from tfsumm.decoding.search.repeats import AllowedRepeats
from tfsumm.decoding.search.rollouts import roll_out
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.errors import UserError
from tfsumm.model import networks, roles
from tfsumm.serving.exporter import export
from tfsumm.storage.opening import load_model
from tfsumm.text.vocabulary import START, STOP

NETWORKS = {
    "pointer_generator": lambda: support.random_model(support.WORDS, 3, deltas=True),
    "t5": lambda: support.random_adapted(tiny_t5.checkpoint(), coverage=False),  # as it ships
    "bart": lambda: support.random_adapted(support.CHECKPOINTS / "bart"),
}
ARTICLES = [*support.random_articles(0, 8), "Zork Ørsted Zork"]


@pytest.fixture(scope="module", params=NETWORKS)
def summarizer(request):
    """Every weight is random, the coverage weight and the target's own too."""
    return Summarizer(NETWORKS[request.param]())


@pytest.mark.parametrize("style", ["source", "target"])
def test_a_beams_score_equals_its_teacher_forced_one(summarizer, style):
    graph = summarizer.graph
    articles, _ = graph.tokenizer.articles(tf.constant(ARTICLES[-3:]))
    bound = graph.network.bind_style(style)
    encoded, limits = bound.encode(articles), Limits([2, 0, 10], [4, 6, 12], [1.0] * 3)
    limits = Limits(*map(tf.constant, limits[:3]))
    found = beam_search(bound, graph.tokenizer, encoded, limits, summarizer.trained.decode)
    ids = tf.pad(found.ids, [[0, 0], [0, 0], [0, 1]], constant_values=STOP)
    ids = tf.where(tf.sequence_mask(found.lengths, ids.shape[2]), ids, STOP)
    steps = found.lengths.numpy() + ~found.cut.numpy()
    scores = bound.score(encoded, ids, tf.sequence_mask(steps, ids.shape[2], tf.float32))
    np.testing.assert_allclose(found.scores, np.sum(scores.log_probs, axis=2) / steps, atol=1e-4)
    np.testing.assert_allclose(found.p_gen[:, :, 0], scores.p_gen[:, :, 0], atol=1e-4)
    assert steps.max() > 9


def test_samples_follow_the_distribution_whose_best_ids_are_searched(summarizer):
    articles, _ = summarizer.graph.tokenizer.articles(tf.constant(ARTICLES[-1:]))
    bound, count = summarizer.graph.network.bind_style("target"), 3000
    encoded = bound.encode(articles)
    # A hundred at a time, as a step's memory grows with the square of its hypotheses.
    _, following = bound.step(encoded, bound.start(encoded, 100), tf.fill([1, 100], START))
    uniform = tf.random.stateless_uniform([1, count, 3], [1, 2])
    samples = np.concatenate([following.sample(u) for u in tf.split(uniform, count // 100, 1)], 1)
    every = tf.range(max(np.max(articles.ids) + 1, summarizer.graph.tokenizer.size))[None, :, None]
    whole = np.exp(bound.score(encoded, every, tf.ones(every.shape)).log_probs).ravel()
    assert whole.sum() == pytest.approx(1, abs=1e-4)
    excess = np.bincount(samples[0], minlength=len(whole)) / count - whole
    # Kolmogorov and Smirnov's test at 1%, along the ids and along their ranks.
    for order in (np.arange(len(whole)), np.argsort(whole)):
        assert np.abs(np.cumsum(excess[order])).max() < 1.63 / count**0.5
    probs, ids = following.of_first().best(5)
    assert ids.numpy().ravel().tolist() == np.argsort(-whole)[:5].tolist()
    np.testing.assert_allclose(probs.numpy().ravel(), np.sort(whole)[::-1][:5], rtol=1e-3)


@pytest.mark.skipif(not placement.gpu_kernels("MatMul"), reason="this build lists no GPU kernels")
def test_on_a_gpu_a_step_would_send_nothing_to_the_host(summarizer, monkeypatch):
    monkeypatch.setattr(stopping, "has_gpu", lambda: True)
    graph, decode = summarizer.graph, summarizer.trained.decode
    articles, _ = graph.tokenizer.articles(tf.constant(ARTICLES[:2]))
    bound = graph.network.bind_style("target")
    encoded, limits = (
        bound.encode(articles),
        Limits(*map(tf.constant, ([2, 2], [5, 5], [1.0] * 2))),
    )
    allowed = AllowedRepeats.of(graph.tokenizer, articles, tf.constant([6, 6]))
    limits = limits._replace(allowed=allowed, banned=tf.ones([2, 3], tf.int64))

    def copies(decode):
        traced = tf.function(decode, autograph=False).get_concrete_function().graph
        return placement.copies_to_host(list(placement.loop_bodies(traced))[-1])

    # The one trip that is left is the loop's own question of whether to go on.
    assert not copies(lambda: beam_search(bound, graph.tokenizer, encoded, limits, decode))
    assert not copies(lambda: roll_out(bound, encoded, tf.zeros([2, 2, 5, 3])))


def test_a_row_does_not_depend_on_its_batch(summarizer):
    articles = [*ARTICLES, *support.random_articles(1, 5)]
    articles += [" ".join(f"unknown{n}" for n in range(300)), ""]
    assert len(articles) == batch_search._HALVED_FROM
    together = list(summarizer.summarize(articles))
    for article, expected in zip(articles, together, strict=True):
        (alone,) = summarizer.summarize([article])
        assert (alone.text, alone.score) == (expected.text, pytest.approx(expected.score, abs=1e-4))
    assert together[0].text and together[-1].text == ""


def test_each_row_of_a_mixed_batch_runs_on_its_own_styles_weights(summarizer):
    weights, styles = summarizer.trained.weights, ["target", "source", "source", "target"] * 4

    def summarize(weights):
        summarizer.graph.network.assign_weights(weights)
        rows = [(name, support.style("lower", 0, 8, 1.0)) for name in styles]
        request = request_for(tf.constant(ARTICLES[:8] * 2), rows, tf.range(16))
        return summarizer.graph.summarize(request, 1, [])["score"].numpy().ravel()

    offsets = [name for name in weights if roles.role_of(name) is roles.Role.DELTA]
    without = weights | {name: 0 * weights[name] for name in offsets}
    shared = map(roles.shared_name, offsets)
    summed = without | {name: weights[name] + weights[roles.DELTA + name] for name in shared}
    source, target = summarize(without), summarize(summed)
    assert np.abs(source - target).min() > 1e-3
    expected = np.where(np.array(styles) == "target", target, source)
    np.testing.assert_allclose(summarize(weights), expected, atol=1e-4)


def test_a_model_of_one_style_writes_what_the_whole_one_does(summarizer):
    summarizer.graph.assign(summarizer.trained.weights)
    merged = Summarizer.of_style(summarizer.trained, "target")
    assert list(merged.trained.styles) == ["target"]
    assert merged.graph.network.compute.skips_adapters == bool(merged.trained.pretrained)
    pairs = zip(summarizer.summarize(ARTICLES, "target"), merged.summarize(ARTICLES), strict=True)
    for whole, alone in pairs:
        assert (alone.text, alone.score) == (whole.text, pytest.approx(whole.score, abs=1e-4))


def test_the_export_equals_the_network_and_opens_as_a_model(summarizer, tmp_path):
    if reads_prompts := summarizer.trained.family.reads_prompts:
        styles = {n: s.with_strategy("windows") for n, s in summarizer.trained.styles.items()}
        styles["source"] = styles["source"].replace(prompt="Who met {The Name}?")
        trained = dataclasses.replace(summarizer.trained, styles=styles)
        summarizer = Summarizer(trained, graph=summarizer.graph)
    folder, articles = export(summarizer, tmp_path), [*ARTICLES, LONG, ""]
    expected = [summary.text for summary in summarizer.summarize(articles)]
    assert support.run_in_c(folder, articles) == expected
    support.assert_stock_ops(folder)
    assert load_model(str(folder)).fingerprint() == summarizer.trained.fingerprint()
    if reads_prompts:
        inputs = {"article": [LONG] * 2, "style": ["source"] * 2, "the_name": ["{x}", ""]}
        call = tf.saved_model.load(str(folder)).signatures["fields"]
        found = call(**{name: tf.constant(values) for name, values in inputs.items()})
        (ours,) = summarizer.summarize([Row(0, LONG, prompt="Who met {x}?")], "source")
        assert found["summary"].numpy()[:, 0].tolist() == [ours.text.encode(), b""]
        assert float(found["score"][0, 0]) == pytest.approx(ours.score, abs=1e-4)
        assert found["missing_field"].numpy().tolist() == [b"", b"The Name"]


def test_keras_summarizes_the_network_and_every_weight_has_a_name(summarizer):
    network, lines = summarizer.graph.network, []
    network.summary(print_fn=lines.append, line_length=100)
    variables = network.named_variables() | network.named_variables(frozen=True)
    total = sum(np.prod(variable.shape) for variable in variables.values())
    assert f"Total params: {total:,} " in "".join(lines) and "unbuilt" not in "".join(lines)
    assert all(name in "".join(lines) for name in ("encoder", "decoder", "target_offsets"))


def test_a_limit_in_characters_holds_and_leaves_other_rows_alone(summarizer):
    style = summarizer.trained.styles["target"].replace(min_length=6)
    limits = [1, 9, 16, 0]
    free = [each.text for each in summarizer.summarize(ARTICLES, "target", style)]
    limits[2] = max(map(len, free)) - 1
    rows = [("target", style.replace(max_chars=n)) for n in limits]
    for index, limit in enumerate(limits):
        request = request_for(tf.constant(ARTICLES), rows, [index] * len(ARTICLES))
        found = summarizer.graph.summarize(request, 1, [style.replace(max_chars=1)])
        texts = [text.decode() for text in found["summary"].numpy()[:, 0]]
        assert max(map(len, texts)) <= limit if limit else texts == free
        assert all(a == b for a, b in zip(texts, free, strict=True) if len(b) <= limit)
        assert any(texts) or limit < 9


def test_earlier_styles_run_on_their_own_weights(summarizer):
    model = summarizer.trained
    styles = model.styles | {"legal": model.styles["target"]}
    three = dataclasses.replace(model.ready_to_learn("legal"), styles=styles)
    scores = {
        style: [each.score for each in summarizer.summarize(ARTICLES, style)]
        for style in model.styles
    }
    later = Summarizer(three)
    for style, same_as in (("source", "source"), ("target", "target"), ("legal", "source")):
        assert [each.score for each in later.summarize(ARTICLES, style)] == scores[same_as]
    assert scores["source"] != scores["target"]


LONG = " ".join(row["article"] for row in support.stories(12))


@pytest.fixture(scope="module")
def in_windows(summarizer):
    given = {"long_documents": "windows", "prompt": "Who met {who}?"}
    if summarizer.trained.family.reads_prompts:
        return Summarizer(summarizer.trained.with_overrides(given), graph=summarizer.graph)
    for name, value in given.items():
        with pytest.raises(UserError, match=f"--{name}=.* cannot apply to the LSTM"):
            summarizer.trained.with_overrides({name: value})
    return pytest.skip("the LSTM refuses windows and prompts")


def test_each_window_is_encoded_alone_after_the_prompt(in_windows):
    tokenizer, network = in_windows.graph.tokenizer, in_windows.graph.network

    def memory(texts):
        prompts, flags = tf.constant(["Who met Ann?"] * len(texts)), tf.fill([len(texts)], True)
        read = windows.read(tokenizer, tf.constant(texts), prompts, flags)
        encoded = network.bind_style("target").encode(read.articles)
        values, real = encoded.memories[0].values.numpy(), encoded.padding.numpy()[:, 0, 0] == 0
        return read, [own[:, where] for own, where in zip(values, real, strict=True)]

    text = "It met.\nThe owl went. Ann agreed. Bob went.\n" * 5
    read, (_, whole) = memory(["The owl went.", text])
    starts = read.character_offsets()[0][1].numpy()[read.articles.kinds[1] == 4].tolist()
    assert len(starts) >= 2 and read.share.numpy().tolist() == [1, 1]
    parts = [text[start:end] for start, end in zip([0, *starts], [*starts, None], strict=True)]
    assert all(part.rstrip().endswith(".") for part in parts)
    _, alone = memory([parts[0].rstrip()])  # the gap belongs to the next window
    np.testing.assert_allclose(whole[:, : alone[0].shape[1]], alone[0], atol=1e-4)
    assert whole.shape[1] > 2 * alone[0].shape[1] - 10


def test_windows_change_no_summary_that_fits_and_a_prompt_does(in_windows):
    style = in_windows.trained.styles["target"]
    rows = [Row(0, text, cells=(("Who", "{Ann}"),)) for text in ("The owl went.", LONG, "")]
    whole, start, unprompted = (
        list(in_windows.summarize(rows, "target", each))
        for each in (style, style.with_strategy("truncate"), style.replace(prompt=""))
    )
    assert (whole[0].text, whole[0].score) == (
        start[0].text,
        pytest.approx(start[0].score, abs=1e-5),
    )
    assert whole[0].score != pytest.approx(unprompted[0].score, abs=1e-5)
    assert whole[1].read_share == 1 > 0.2 > start[1].read_share and whole[2].text == ""
    assert max(end for _, end in whole[0].spans) <= len(rows[0].article)
    with pytest.raises(UserError, match="needs the field 'who'"):
        list(in_windows.summarize(["The owl went."]))


def test_a_line_break_is_a_token_that_a_style_can_write(in_windows):
    checkpoint = support.CHECKPOINTS / in_windows.trained.family.model_type
    tokenizer = networks.tokenizer_for(load_model(str(checkpoint)).model_config)
    summary = "Bridge work\n\nAnn agreed. Bob agreed\nThe launch"
    assert support.through(tokenizer, "Ann and Bob.", summary) == summary
