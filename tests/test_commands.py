"""The command line: flags, flagfiles, output and errors."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests import support
from tfsumm import __main__ as listing
from tfsumm.errors import UserError
from tfsumm.options import flagfiles
from tfsumm.options.declaration import flag_fields
from tfsumm.options.train_config import TRAIN_GROUPS, TrainConfig

MODEL = support.RELEASED / "run"
COMMANDS = [
    "train",
    "summarize",
    "check",
    "evaluate",
    "describe",
    "export",
    "serve",
    "compare",
    "analyze",
    "import_checkpoint",
]


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize(("flag", "status"), [("--help", 0), ("--no_such_flag=1", 2)])
def test_help_and_flag_errors_come_before_tensorflow(name, flag, status):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", f"tfsumm.{name}", flag],
        capture_output=True,
        text=True,
    )
    assert done.returncode == status
    assert "tensorflow" not in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("train", {"batch_size": 0}, "--batch_size=0: must be at least 1"),
        ("train", {"method": "finetune", "source": "x"}, "--method=finetune needs --target"),
        ("summarize", {"model": "/no/such/model"}, "does not exist"),
        ("summarize", {"model": MODEL, "hidden_dim": 3}, "Unknown command line flag 'hidden_dim'"),
        ("evaluate", {"baseline": "lead3", "data": "/no/such/*.jsonl"}, "No corpus file"),
    ],
)
def test_a_mistake_is_one_line(name, options, message):
    # One case starts TensorFlow in a process of its own, to show that its notices stay quiet.
    run = support.run_here if "hidden_dim" in options else support.run
    done = run(name, status=2, stdin="text", **options)
    assert message in done.stderr and len(done.stderr.splitlines()) == 1 and not done.stdout


def test_the_package_lists_every_command_and_has_a_version(capsys):
    assert listing.main([]) == listing.main(["--version"]) == 0 and listing.main(["train"]) == 2
    out, errors = capsys.readouterr()
    modules = (support.ROOT / "tfsumm").glob("[a-z]*.py")
    commands = {path.stem for path in modules if "command.run(" in path.read_text()}
    assert set(re.findall(r"tfsumm\.(\w+)", out)) == commands == set(COMMANDS)
    assert re.search(r"^tfsumm \d+\.\d+", out, re.M) and "python -m tfsumm.train" in errors


def test_help_leads_with_what_matters_and_reads_the_right_way_round():
    short, flags = (flags_in("summarize", asked) for asked in ("--help", "--helpfull"))
    assert {"model", "input", "output"} <= set(short) and "max_enc_steps" not in short
    assert flags[: len(short)] == short and len(flags) == len(set(flags))
    assert "hidden_dim" not in flags and {"max_enc_steps", "[no]score_references"} <= set(flags)


def test_trains_help_is_short_and_its_full_help_has_every_flag():
    assert 15 <= len(flags_in("train", "--help")) <= 25
    every = {name for group in TRAIN_GROUPS for name in (f.name for f in flag_fields(group))}
    assert {flag.removeprefix("[no]") for flag in flags_in("train", "--helpfull")} == every


def flags_in(command, asked):
    return re.findall(r"^  --(\S+?)(?:=|$)", support.run_here(command, asked).stdout, re.M)


def test_summarize_keeps_one_row_for_each_input_row(model, tmp_path):
    article = support.stories(1, seed=9)[0]["article"]
    (expected,) = model.summarize([article])
    data = support.write_rows(
        tmp_path / "in.jsonl", [{"text": article, "id": "x"}, {"text": ""}, {"text": article}]
    )
    support.run_here("summarize", model=MODEL, input=data, output=tmp_path / "out.jsonl")
    rows = support.json_lines((tmp_path / "out.jsonl").read_text())
    assert [(row["id"], row["summary"]) for row in rows] == [
        ("x", expected.text),
        (1, ""),
        (2, expected.text),
    ]
    assert rows[0]["score"] == pytest.approx(expected.score, abs=1e-5)
    assert support.run("summarize", model=MODEL, stdin=article).stdout == expected.text + "\n"


def test_evaluate_shows_the_lead_baseline_novelty_and_p_gen(corpora):
    done = support.run_here(
        "evaluate", "--json", model=MODEL, data=",".join(corpora.values()), style="source,target"
    )
    for corpus, style in zip(json.loads(done.stdout)["corpora"], corpora, strict=True):
        assert (corpus["name"], corpus["style"], corpus["count"]) == (style, style, 12)
        assert corpus["rouge1"] > 90 > corpus["lead"]["rouge1"]
        assert 0 < corpus["novel_bigrams"] <= 1 and 0 < corpus["p_gen"] < 1


@pytest.mark.parametrize(
    "path", sorted((support.ROOT / "configs").glob("*.cfg")), ids=lambda path: path.name
)
def test_every_flag_of_a_shipped_flagfile_reaches_the_config(path):
    data = support.flags(source="a", target="b", teacher="c", teacher_input="d")
    given = flagfiles.parse([*data, f"--flagfile={path.name}"], TRAIN_GROUPS)
    config = TrainConfig.from_options(given).as_dict()
    lines = [line[2:] for line in path.read_text().splitlines() if line.startswith("--")]
    for name, _, text in (line.partition("=") for line in lines if "flagfile" not in line):
        if not text:
            assert config[name] if name in config else not config[name.removeprefix("no")]
        elif isinstance(value := config[name], tuple):
            assert ",".join(value) == text
        else:
            assert value == type(value)(text), name


def test_with_no_corpus_it_trains_on_the_demo():
    run = TrainConfig.from_options({}).run
    assert (run.source, run.target) == ("demo:tensorflow", "demo:stdlib")


def test_flagfiles_as_people_save_them(tmp_path):
    (tmp_path / "inner.cfg").write_bytes(
        b"\xef\xbb\xbf--lr=0.5\r\n\r\n# note\r\n  --nocoverage \r\n--pretrain_steps=9"
    )
    (tmp_path / "outer.cfg").write_text("--flagfile=inner.cfg\n--lr=0.25\n")
    given = flagfiles.parse(
        ["--flagfile", str(tmp_path / "outer.cfg"), "--pretrain_epochs=2"], TRAIN_GROUPS
    )
    assert given == {"lr": 0.25, "coverage": False, "pretrain_epochs": 2}


@pytest.mark.parametrize(
    "line", ["lr=0.5", "--lr 0.5", '--source="a b"', "--source=a # why", "--flagfile=a.cfg"]
)
def test_a_doubtful_flagfile_line_is_refused(line, tmp_path):
    (tmp_path / "a.cfg").write_text(f"--seed=1\n{line}\n")
    with pytest.raises(UserError, match=r"a\.cfg(:2| includes itself)"):
        flagfiles.parse([f"--flagfile={tmp_path / 'a.cfg'}"], TRAIN_GROUPS)


def test_the_wheel_holds_the_flagfiles_and_templates(tmp_path):
    source = tmp_path / "source"
    for name in ("tfsumm", "configs"):
        shutil.copytree(support.ROOT / name, source / name, symlinks=True)
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(support.ROOT / name, source)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True, env=os.environ | {"PIP_NO_INDEX": "1"})
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    assert {"tfsumm/configs/quickstart.cfg", "tfsumm/evaluation/templates/tables.html"} <= set(
        names
    )


def test_nothing_outside_model_names_a_family():
    names = re.compile(r"(?i)(?<![a-z])(m?t5|bart|lstm|pointer_?generator)(?![a-z])(?!_\w+\.cfg)")
    outside = [p for p in (support.ROOT / "tfsumm").rglob("*.py") if "model" not in p.parts[-4:-1]]
    asking = re.compile(r"is_pretrained|model_type *(==|!=|in )|isinstance\([\w.]*(family|network)")
    assert len(outside) > 80 and not [p.name for p in outside if asking.search(p.read_text())]
    assert not {p.name: found for p in outside if (found := names.findall(p.read_text()))}
