import html
import json
import shutil
from unittest import mock

import numpy as np
import pytest
import sacrebleu
from rouge_score import rouge_scorer

from tests import support
from tfsumm import analyze, api
from tfsumm.data.corpus import Corpus
from tfsumm.data.rows import Row
from tfsumm.data.splits import Seen
from tfsumm.evaluation import metrics, scoring
from tfsumm.evaluation.predictions import joined
from tfsumm.evaluation.settings import EvaluateOptions
from tfsumm.experiments import analysis, analysis_report
from tfsumm.experiments.analysis_options import AnalyzeOptions
from tfsumm.experiments.comparison import Comparison
from tfsumm.experiments.comparison_report import write_reports
from tfsumm.experiments.systems import CompareOptions, systems
from tfsumm.experiments.tagging import Tagger
from tfsumm.options.reading import ReadOptions
from tfsumm.options.train_config import TrainConfig
from tfsumm.storage import seen
from tfsumm.storage.opening import load_model
from tfsumm.training import hooks
from tfsumm.training.trainer import PhaseTrainer

SCORER = rouge_scorer.RougeScorer(["rouge1"], use_stemmer=True)
MARKUP = "<script>alert(1)</script>"


def test_see_et_als_outputs_get_their_known_scores(shared):
    folder = shared / "corpora" / "see_outputs"
    corpus, path = (
        Corpus(str(folder / "references.jsonl.gz"), ReadOptions()),
        folder / "predictions.jsonl.gz",
    )
    rows = list(corpus.rows("test"))
    options = EvaluateOptions(predictions=path, data="x")
    (outputs,) = joined(options, [corpus], ReadOptions(), ("article", "summary"))
    expected = {"rouge1": 39.26, "rouge2": 17.23, "rougeLsum": 36.17}
    scores = metrics.rouge_by_row(rows, [output.summary for output in outputs], list(expected))
    assert {kind: scores[kind].mean() for kind in expected} == pytest.approx(expected, abs=0.01)


def test_english_scores_are_rouge_scores_with_the_best_reference_for_each_metric():
    references = ("Dogs were running home.\nIt_rained, 3.5 cm!", "home running, the dog's")
    text = "It rained.\nThe dog runs home (3.5cm)"
    expected = rouge_scorer.RougeScorer(metrics.ROUGES, use_stemmer=True).score_multi(
        references, text
    )
    found = metrics.rouge_by_row([Row(0, "", references)], [text])
    assert {k: found[k][0] for k in expected} == pytest.approx(
        {k: 100 * v.fmeasure for k, v in expected.items()}
    )


@pytest.mark.parametrize(
    ("text", "other"),
    [("Привет, большой мир", "Пока"), ("今天北京下雨", "明晴"), ("été à Noël", "ôté ù Noîl")],
)
def test_other_scripts_are_scored(text, other):
    found = metrics.rouge_by_row([Row(0, "", (text,))] * 2, [text, other])
    assert all(found[kind].tolist() == [100, 0] for kind in metrics.ROUGES)


def test_bleu_and_form():
    rows = [Row(0, "a b c d", ("a b c x", "a b")), Row(1, "e f", ("e f g h i",))]
    texts = ["a b c a b c", "E f"]
    expected = sacrebleu.BLEU(max_ngram_order=2).corpus_score(
        ["a b c a b c", "e f"], [["a b c x", "e f g h i"], ["a b", None]]
    )
    assert metrics.bleu2(rows, texts) == pytest.approx(expected.score)
    form = metrics.form(
        rows, [metrics.Output(texts[0], True, [0.2]), metrics.Output(texts[1], False, [0.4])]
    )
    wanted = {
        "length_ratio": 1.0,
        "repeated_trigrams": 1 / 4,
        "novel_bigrams": 1 / 6,
        "cut_share": 0.5,
        "p_gen": 0.3,
    }
    assert {key: form[key] for key in wanted} == pytest.approx(wanted)


def test_the_interval_is_the_normal_one_on_many_rows():
    rows = np.random.default_rng(1).normal(40, 10, 400)
    margin = 1.96 * rows.std() / 20
    expected = [rows.mean() - margin, rows.mean() + margin]
    assert metrics.bootstrap_interval(rows) == pytest.approx(expected, abs=0.1)


def test_predictions_are_joined_by_id(tmp_path):
    rows = support.stories(4)
    data = support.write_rows(tmp_path / "data.jsonl", rows)
    predictions = [{"id": row["id"], "summary": row["summary"]} for row in reversed(rows)]
    assert (
        api.evaluate(data, predictions=support.write_rows(tmp_path / "p.jsonl", predictions))[
            "average"
        ]["rouge2"]
        == 100
    )
    with pytest.raises(api.UserError, match="no prediction for 1 rows"):
        api.evaluate(data, predictions=support.write_rows(tmp_path / "p.jsonl", predictions[1:]))


def test_weights_are_training_sizes_or_else_test_sizes(corpora, tmp_path):
    single = support.write_rows(
        tmp_path / "a.jsonl", [{"text": "One two. Three.", "summary": "one two"}] * 50
    )
    results = api.evaluate([corpora["source"], single], baseline="lead1")
    first = results["corpora"][0]["rouge1"]
    assert results["average"]["rouge1"] == pytest.approx((first + 100) / 2)
    assert results["weighted_average"]["rouge1"] == pytest.approx((200 * first + 50 * 100) / 250)


def test_reference_words_are_split_as_in_the_paper():
    rows = [Row(0, "a b c", ("a b x y z",))]
    assert analysis.split_reference_words(rows, ["a x"], {"a", "b", "x", "y"}) == {
        "seen, in input, generated": 0.2,
        "seen, in input, missed": 0.2,
        "seen, not in input, generated": 0.2,
        "seen, not in input, missed": 0.2,
        "unseen, generated": 0,
        "unseen, missed": 0.2,
    }


def test_spacy_labels_words(tmp_path):
    spacy = pytest.importorskip("spacy")
    pipeline = spacy.blank("en")
    pipeline.add_pipe("entity_ruler").add_patterns([{"label": "GPE", "pattern": "New York"}])
    pipeline.add_pipe("attribute_ruler").add([[{"LOWER": "love"}]], {"POS": "VERB"})
    pipeline.to_disk(tmp_path)
    (words,) = Tagger(str(tmp_path), "", "utf-8").tag(["We love New York."])
    assert [word.labels for word in words] == [
        {},
        {"part_of_speech": "VERB"},
        {"entity": "GPE"},
        {"entity": "GPE"},
    ]


def test_analysis_of_a_model_and_its_page(tmp_path):
    rows = [
        row | {"id": MARKUP, "article": f"{row['article']} {MARKUP}"}
        for row in support.stories(5, seed=9)
    ]
    (tmp_path / "lexicon").write_text("type=strongsubj word1=visits priorpolarity=positive\n")
    data = support.write_rows(tmp_path / "<b>.jsonl", rows)
    options = AnalyzeOptions(
        data=[data], model=support.RELEASED / "run", style="source", lexicon=tmp_path / "lexicon"
    )
    results = analysis.analyze(options, ReadOptions(), ["visits the"])
    (corpus,) = results["corpora"]
    assert (corpus["word_reuse"], corpus["subjectivity"]) == (0.75, {"strong positive": 0.25})
    assert corpus["model"]["attention"]["summary_worthy"] >= 0.25
    assert [token["copied"] for token in corpus["model"]["samples"][0]["summary"]][:2] == [
        True,
        False,
    ]
    analysis_report.write_page(results, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert html.escape(MARKUP) in page and "<script" not in page and "<b>.jsonl" not in page


def test_the_self_critic_ablation_changes_the_objective_alone_for_each_seed():
    options = CompareOptions(experiments=["self_critic"], seeds="1,2")
    every = systems(TrainConfig.from_options({}), options, {}, target_rows=200)
    runs = [system for system in every if system.recipe != "source_only"]
    plain = {"eta_start": 0, "eta_end": 0, "ce_corpus": "both"}
    assert {run.recipe for run in runs} == {"transfer_rl"}
    assert [run.changes for run in runs] == [
        {"seed": seed} | objective for seed in (1, 2) for objective in (plain, {})
    ]


@pytest.mark.release
def test_compare_runs_every_method_once_and_resumes(corpora, tmp_path, monkeypatch):
    unseen = support.write_rows(tmp_path / "<i>.jsonl", support.stories(5, seed=5))
    short = {
        "pretrain_steps": 20,
        "transfer_steps": 8,
        "transfer_lr": 0.02,
        "eta_start": 0,
        "eta_end": 0,
        "target_size": 8,
    }
    # With one vocabulary, the runs share their traces.
    common = {word for row in support.stories(99) for word in metrics.words(row["article"])}
    words = [
        ".",
        "visits",
        *sorted(word for word in common if not word.startswith(support.SYLLABLES)),
    ]
    (tmp_path / "vocab").write_text("".join(f"{word} 1\n" for word in words))
    short["vocab_path"] = str(tmp_path / "vocab")
    own = {"unseen": [unseen], "finetune_lrs": "1", "curve_sizes": "8", "run_dir": tmp_path}
    given = support.TINY | corpora | short | own | {"experiments": "transfer,scratch,reverse,curve"}
    results = Comparison(given, support.traces()).run()
    recipes = sorted(path.parent.name.split("-")[0] for path in tmp_path.glob("*/run.json"))
    twice = ["finetune", "pretrained", "source_fitted", "transfer_rl"]
    assert recipes == sorted(["in_domain", "joint", *twice, *twice])
    for system in results["systems"]:
        assert [corpus["count"] for corpus in system["corpora"]] == [12, 12, 5]
    test_rows = [
        list(Corpus(str(c), ReadOptions()).rows("test")) for c in [*corpora.values(), unseen]
    ]
    for system in (system for system in results["systems"] if "model" in system):
        model = load_model(system["model"])
        styles = ["target", "source"] if system["experiment"] == "reverse" else ["source", "target"]
        for found, rows, style in zip(
            system["corpora"], test_rows, [*styles, "source"], strict=True
        ):
            style = style if style in model.styles else "source"
            summaries = (
                support.traces().summarizers.get(model).summarize([r.article for r in rows], style)
            )
            scores = [SCORER.score(r.summary, s.text) for r, s in zip(rows, summaries, strict=True)]
            expected = 100 * np.mean([score["rouge1"].fmeasure for score in scores])
            assert (found["style"], found["rouge1"]) == (style, pytest.approx(expected))
    assert len({system["corpora"][1]["rouge1"] for system in results["systems"]}) >= 3
    assert not list(tmp_path.glob("*/export"))
    assert "Learning curve" in write_reports(results, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert (
        page.count("data:image/svg+xml") == 2
        and "<i>" not in page
        and "http" not in page.replace("http-equiv", "")
    )

    monkeypatch.delattr(PhaseTrainer, "take_step")
    assert Comparison(given, support.traces()).run() == json.loads(
        (tmp_path / "results.json").read_text()
    )


@pytest.mark.parametrize("other", ["references", "reference1", "target"])
def test_an_empty_prediction_stays_empty_whatever_stands_beside_it(other, tmp_path):
    rows = support.stories(2)
    data = support.write_rows(tmp_path / "data.jsonl", rows)
    lines = [
        {other: row["summary"], "summary": own}
        for row, own in zip(rows, (rows[0]["summary"], ""), strict=True)
    ]
    if other == "target":  # it is a usual name too
        lines = [{"model_summary": line.pop("summary"), **line} for line in lines]
    found = api.evaluate(data, predictions=support.write_rows(tmp_path / "ours.jsonl", lines))
    assert found["corpora"][0]["rouge1"] == 50


def test_predictions_are_scored_against_summaries_in_files_of_their_own(tmp_path):
    for name, text in {"calls/a.txt": "It rained.", "summaries/a.txt": "Heavy rain"}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    ours = support.write_rows(tmp_path / "ours.jsonl", [{"id": "a.txt", "summary": "Light rain"}])
    assert api.evaluate(tmp_path / "calls", predictions=ours)["corpora"][0]["rouge1"] == 50


def test_a_model_is_set_against_one_without_its_style_and_the_page_names_both(tmp_path):
    data, page = (
        support.write_rows(tmp_path / "d.jsonl", support.stories(2, seed=91)),
        tmp_path / "r.html",
    )
    given = {"model": support.RELEASED / "run", "against": support.CHECKPOINTS / "t5"}
    found = api.evaluate(data, **given, style="target", report=page, max_dec_steps=4)
    assert found["corpora"][0]["against"] == {"name": "t5", "style": "source"}
    for shown in ("Scores of run", "d.jsonl, lead1", "Against t5", "95% interval"):
        assert shown in page.read_text()


def test_a_run_that_read_documents_otherwise_rules_out_no_overlap_with_them(caplog):
    calls = support.ROOT / "tests" / "cases" / "documents" / "language_suffix"
    before = seen.read(support.RELEASED.parent / "format-3" / "run")
    assert before.rules_out_overlap(Corpus(str(calls.parents[1] / "checked.csv"), ReadOptions()))
    assert not Seen().merged(before).rules_out_overlap(Corpus(str(calls), ReadOptions()))
    assert "cannot rule out overlap" in caplog.text
    assert Seen().rules_out_overlap(Corpus(str(calls), ReadOptions()))


def test_analyze_does_not_take_other_files_for_a_copied_runs_corpora(corpora, tmp_path):
    source = shutil.copytree(corpora["source"], tmp_path / "source")
    support.prepare(support.TINY | {"source": source, "run_dir": tmp_path / "run"})
    options = AnalyzeOptions(model=str(tmp_path / "run"))
    assert len(list(analyze._training_summaries(options, ReadOptions()))) == 200
    support.write_rows(source / "train.jsonl", support.stories(9, seed=77))
    assert analyze._training_summaries(options, ReadOptions()) is None
    shutil.rmtree(source)
    assert analyze._training_summaries(options, ReadOptions()) is None


@pytest.mark.release
def test_compare_scores_each_system_with_its_own_prompt_and_its_own_start(tmp_path):
    start = shutil.copytree(support.CHECKPOINTS / "t5", tmp_path / "start")
    unseen = support.write_rows(tmp_path / "unseen.jsonl", support.stories(3, seed=8))
    given = {"init_from": start, "target": support.write_corpus(tmp_path / "target", "target", 8)}
    given |= {"unseen": [unseen], "unseen_style": "target", "sweep": "prompt=Story {id}:"}
    given |= {"transfer_steps": 0, "checker": "none", "max_dec_steps": 6, "tune_lengths": False}
    given |= {"prompt": "Who?", "long_documents": "truncate", "run_dir": tmp_path / "study"}
    traces = support.traces()
    with mock.patch.object(scoring, "model_outputs", wraps=scoring.model_outputs) as asked:
        first = Comparison(given, traces).run()["systems"]
    prompts = [call.args[1][0].prompt for call in asked.call_args_list]
    assert prompts[0] == "Who?" and prompts[-2:] == ["Story target-2-0:", "Story source-8-0:"]

    (start / "generation_config.json").write_text('{"max_new_tokens": 5}')
    again = Comparison(given, traces).run()["systems"]
    assert first[-1]["model"] != again[-1]["model"]
    assert Comparison(given, traces).run()["systems"][-1]["model"] == again[-1]["model"]


def test_a_reward_is_known_by_its_code_and_by_what_that_names():
    def digest(helper="len(text)", most=4):
        names = {"__name__": "mine"}
        code = f"MOST = [{most}]\ndef size(text): return {helper}\n"
        exec(code + "def reward(_, texts, __): return [size(t) < MOST[0] for t in texts]", names)
        return hooks.digest({"reward": ["rouge1", names["reward"]]})

    assert digest() == digest() and hooks.digest({"reward": ["rouge1"]}) == ""
    assert len({digest(), digest(most=5), digest("len(text.split())")}) == 3
