"""A run does what was asked or refuses, and a folder that is not whole is not taken for one."""

import concurrent.futures
import gc
import multiprocessing
import os
import shutil
import subprocess
import weakref

import numpy as np
import pytest

from tests import support
from tfsumm import api
from tfsumm.decoding import graph
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.options.train_config import TrainConfig
from tfsumm.serving import exporter
from tfsumm.storage.opening import load_model
from tfsumm.storage.run_folder import Checkpoint, RunFolder
from tfsumm.text.word_splitter import WordSplitter
from tfsumm.training.setup import inheritance
from tfsumm.training.trainer import PhaseTrainer

PARENT = support.RELEASED / "run"
FORMAT_2 = support.RELEASED.parent / "format-2" / "run"
ARTICLES = [row["article"] for row in support.stories(6, seed=9)]


def test_a_run_that_stopped_before_it_learned_is_no_model(tmp_path, monkeypatch):
    data = support.write_rows(tmp_path / "a.jsonl", support.stories(30))
    given = support.TINY | {"source": data, "run_dir": tmp_path / "run"}
    monkeypatch.setattr(PhaseTrainer, "take_step", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        support.train_here(given)
    support.write_rows(data, support.stories(40))
    with pytest.raises(api.UserError, match=r"has changed .* another --run_dir$"):
        support.train_here(given)
    with pytest.raises(api.UserError, match="has learned nothing yet"):
        support.train_here(given | {"init_from": tmp_path / "run", "run_dir": tmp_path / "next"})
    done = support.run_here("export", model=tmp_path / "run", export_dir=tmp_path, status=2)
    assert "has learned nothing yet" in done.stderr
    with pytest.raises(api.UserError, match="nothing to train; --init_from skips pre-training"):
        support.write_rows(data, support.stories(40, seed=12))
        support.train_here(given | {"init_from": PARENT, "run_dir": tmp_path / "next"})


@pytest.mark.release
def test_a_command_goes_on_when_the_reader_of_its_log_has_left(tmp_path):
    data = support.write_rows(tmp_path / "a.jsonl", support.stories(30))
    line = support.quick_command_line(
        "train", **support.TINY, source=data, run_dir=tmp_path / "run"
    )
    reader, writer = os.pipe()
    os.close(reader)
    for each in (line, support.command_line("train", "--help")):
        assert subprocess.run(each, stdout=writer, stderr=writer, cwd=support.ROOT).returncode == 0
    os.close(writer)
    assert (tmp_path / "run" / "export" / "1" / "saved_model.pb").is_file()


@pytest.fixture(scope="module")
def ended(corpora, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ended")
    steps = {"transfer_steps": 2, "eta_start": 0, "eta_end": 0}
    support.train_here(support.TINY | corpora | steps | {"run_dir": folder})
    return folder


def damage(folder, lost):
    for name in lost.split():
        if name.endswith("..."):
            path = folder / name.removesuffix("...")
            os.truncate(path, path.stat().st_size // 32 * 16)
        else:
            shutil.rmtree(folder / name) if (folder / name).is_dir() else (folder / name).unlink()
    return folder


@pytest.mark.parametrize(
    "lost",
    [
        "prepared",
        "prepared/target/index...",
        "prepared/source/tokens...",
        "prepared/validation.json...",
        "best/transfer.npz",
        "seen.npz",
    ],
)
def test_a_run_with_a_part_lost_does_not_resume(lost, ended, tmp_path):
    folder = damage(shutil.copytree(ended, tmp_path / "run"), lost)
    with pytest.raises(api.UserError, match=r"is missing|is damaged"):
        support.train_here({"run_dir": folder, "transfer_steps": 3})


@pytest.mark.parametrize("lost", ["", " checkpoints"])
def test_a_run_without_its_last_models_does_not_open_as_an_earlier_one(lost, ended, tmp_path):
    for name, run in (("now", ended), ("released", FORMAT_2)):
        folder = damage(
            shutil.copytree(run, tmp_path / name), "best/final.npz best/transfer.npz" + lost
        )
        with pytest.raises(api.UserError, match=r"is missing|are gone"):
            api.load(folder)


def test_without_its_examples_a_run_still_scores_no_training_row(ended, corpora, tmp_path):
    for name, run, cause in (("now", ended, "has met all"), ("released", PARENT, "is missing")):
        folder = damage(shutil.copytree(run, tmp_path / name), "prepared")
        with pytest.raises(api.UserError, match=cause):
            api.evaluate(f"{corpora['target']}/train.jsonl", model=folder)


@pytest.mark.parametrize("lost", ["variables", "saved_model.pb..."])
def test_an_export_that_is_not_whole_does_not_count(lost, exported, tmp_path):
    folder, model = shutil.copytree(exported, tmp_path / "1"), load_model(str(PARENT))
    assert exporter.holding(model, None, tmp_path) == folder
    assert exporter.holding(model, None, damage(folder, lost).parent) is None
    with pytest.raises(api.UserError, match="is damaged"):
        api.load(folder)


def test_added_words_change_no_other_style(tmp_path):
    rows = [
        row | {"article": f"Quokka. {row['article']}", "summary": "A QUOKKA"}
        for row in support.stories(20, seed=8)
    ]
    given = {"init_from": PARENT, "target": support.write_rows(tmp_path / "a.jsonl", rows)}
    given |= {"target_style": "_Q3", "extend_vocab": 5, "run_dir": tmp_path / "run"}
    start, before = support.prepare(support.TINY | given)[0].start, load_model(str(PARENT))
    articles = [f"It was cold. Quokka went to the {place}." for place in ("market", "bridge")]
    ours, theirs = Summarizer(start), Summarizer(before)
    for style in before.styles:
        for new, old in zip(*(s.summarize(articles, style) for s in (ours, theirs)), strict=True):
            assert (new.text, new.score) == (old.text, pytest.approx(old.score, abs=1e-6))
    bias = start.weights["output/bias"] + start.weights["offset/output/bias"]
    assert bias[start.vocabulary.words.index("quokka")] == pytest.approx(bias[0] - 5, abs=1e-4)


def test_a_changed_input_of_the_teacher_is_noticed(corpora, tmp_path):
    archive = support.write_rows(tmp_path / "archive.jsonl", support.stories(9, seed=11))
    given = support.TINY | {"target": corpora["target"], "run_dir": tmp_path / "run"}
    given |= {"teacher": PARENT, "teacher_input": str(archive)}
    support.prepare(given)
    support.write_rows(archive, support.stories(12, seed=11))
    with pytest.raises(api.UserError, match=r"--teacher_input=\S+ has changed"):
        support.train_here(given)


@pytest.mark.parametrize("taken", [1, 4, 11])
def test_making_a_phase_longer_winds_no_schedule_back(taken, setup):
    rising = {"zeta_start": 0, "zeta_clipping": 1, "eta_start": 0.2}
    phases = [setup(transfer_steps=steps, **rising)[1]["transfer"] for steps in (11, 30, 60)]
    values, phase = [], phases[0]
    for longer, (start, end) in zip(phases, [(0, taken), (taken, 20), (20, 60)], strict=True):
        checkpoint = Checkpoint(
            "transfer", start, False, {"transfer": phase.steps}, {}, phase.raised
        )
        phase = longer.resuming(checkpoint)
        values += [
            (phase.zeta(n), phase.eta(n), -phase.learning_rate(n)) for n in range(start, end)
        ]
    assert (np.diff(values, axis=0) >= -1e-12).all() and values[-1][:2] == pytest.approx((1, 0.9))


def test_typing_a_default_changes_no_recipe():
    given, parent = {"init_from": PARENT, "target": "a.csv"}, load_model(str(PARENT))
    typed, plain = (
        inheritance.with_recipe(given | own, parent) for own in ({"target_style": "target"}, {})
    )
    assert TrainConfig.from_options(typed) == TrainConfig.from_options(plain)


def test_a_start_above_its_cap_and_a_minimum_above_its_maximum_are_refused(tmp_path):
    for given in ({"zeta_start": 0.6}, {"min_dec_steps": 9, "max_dec_steps": 8}):
        with pytest.raises(api.UserError, match="is above"):
            RunFolder(tmp_path).config_for(given)
    with pytest.raises(api.UserError, match="is above"):
        api.load(PARENT, min_dec_steps=11)


@pytest.mark.parametrize(
    "text",
    [
        "Mr. Lee (24-year-old) didn't pay $1,000.50, the U.S. said.",
        "mr. lee ( 24-year-old ) did n't pay $ 1,000.50 , the u.s. said .",
    ],
)
def test_an_imported_model_reads_raw_text_as_its_training_data_was(text):
    words = WordSplitter("treebank").split(np.array([text]), 99).words.values.numpy()
    expected = b"mr. lee ( 24-year-old ) did n't pay $ 1,000.50 , the u.s. said ."
    assert b" ".join(words) == expected


def refused_in_a_child(model):
    try:
        model.summarize(ARTICLES)
    except api.UserError as error:
        os._exit(7 if "spawn" in str(error) else 1)


def test_a_forked_child_is_told_and_does_not_hang(model):
    model.summarize(ARTICLES)
    child = multiprocessing.get_context("fork").Process(target=refused_in_a_child, args=(model,))
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 7


@pytest.mark.parametrize("released", [PARENT, FORMAT_2])
def test_threads_share_one_trace_which_goes_with_its_model(released, monkeypatch):
    trace, traces = graph.traced, []

    def counted(*arguments):
        traces.append(weakref.ref((function := trace(*arguments)).graph))
        return function

    trained = load_model(str(released)).with_overrides({"max_dec_steps": 5})
    summarizer = Summarizer(trained, graph=graph.SummaryGraph(trained))
    graph._reader(summarizer.graph.tokenizer)  # that trace is the codec's, which models share
    monkeypatch.setattr(graph, "traced", counted)
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        found = list(threads.map(list, map(summarizer.summarize, [ARTICLES] * 4)))
    assert len(traces) == 1 and found[0] == found[3]
    del summarizer
    gc.collect()
    assert traces[0]() is None
