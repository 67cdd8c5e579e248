"""A `summarize` job that is stopped goes on, and mixes nothing."""

import contextlib
import io
import random

import openpyxl
import pytest
from tqdm import tqdm

from tests import support
from tfsumm.data.journal import Journal
from tfsumm.data.rows import Row
from tfsumm.jobs.batch_work import Summarizing
from tfsumm.jobs.output import Output

MODEL = support.RELEASED / "run"


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Runs the job, stopping it after that many batches. Returns the rows that it summarized."""
    rows, work = (
        support.write_rows(tmp_path / "in.jsonl", support.stories(90, seed=31)),
        Summarizing.work,
    )

    def run(output, batches=999, status=0, **options):
        asked = []

        def counted(self, rows):
            if len(asked) == batches:
                raise KeyboardInterrupt
            asked.append(len(rows))
            return work(self, rows)

        monkeypatch.setattr(Summarizing, "work", counted)
        given = {"model": MODEL, "input": rows, "output": tmp_path / output, "batch_size": 4}
        done = support.run_here("summarize", status=status, **given | options)
        return sum(asked), done.stderr

    return run


@pytest.mark.parametrize("kind", ["jsonl", "csv", "parquet", "xlsx"])
def test_it_ends_with_the_file_of_an_unbroken_run_and_repeats_no_work(job, kind, tmp_path):
    job(f"whole.{kind}")
    dice, journal = random.Random(kind), tmp_path / f".out.{kind}.journal"
    done = sum(job(f"out.{kind}", dice.randint(2, 7), status=130)[0] for _ in range(3))
    journal.write_bytes(journal.read_bytes()[:-7])  # a kill came within a line
    assert done + job(f"out.{kind}")[0] in (92, 94) and not list(tmp_path.glob(".*"))

    def read(path):
        return (
            list(openpyxl.load_workbook(path).active.values)
            if kind == "xlsx"
            else path.read_bytes()
        )

    assert read(tmp_path / f"out.{kind}") == read(tmp_path / f"whole.{kind}")


def test_the_bar_counts_rows_that_are_done_and_wait_for_their_turn(job, monkeypatch):
    bar = tqdm(file=io.StringIO())
    monkeypatch.setattr("tfsumm.jobs.summarizing.progress", lambda *_, **__: bar)
    assert job("out.csv", 5, status=130)[0] == bar.n == 20


def test_another_input_flag_or_job_is_refused_and_the_work_is_kept(job, tmp_path):
    job("out.csv", 2, status=130)
    other = support.write_rows(tmp_path / "other.jsonl", support.stories(90, seed=32))
    for options, cause in (
        ({"input": other}, "the input"),
        ({"style": "source"}, "--style"),
        ({"min_dec_steps": 5}, "the model"),
    ):
        assert f"this output, and {cause}" in job("out.csv", status=2, **options)[1]
    with contextlib.ExitStack() as stack:
        stack.enter_context(Journal(tmp_path / ".out.csv.journal"))
        assert "Another job is writing" in job("out.csv", status=2)[1]
    assert job("out.csv")[0] == 82


def test_it_goes_on_with_another_batch_size(job, tmp_path):
    job("whole.jsonl")
    job("out.jsonl", 3, status=130)
    assert job("out.jsonl", batch_size=2)[0] == 78
    whole, out = (
        support.json_lines((tmp_path / f"{n}.jsonl").read_text()) for n in ("whole", "out")
    )
    assert [(r["id"], r["summary"]) for r in out] == [(r["id"], r["summary"]) for r in whole]


def test_a_workbooks_rows_wait_beside_it_and_no_text_is_cut(tmp_path, monkeypatch, caplog):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    output, row = Output(str(tmp_path / "a.xlsx"), {"model_summary": str}, []), Row(1, "Private.")
    output.note(row)

    def results():
        yield row, {"summary": "😀 long" * 9000}
        assert not list(temporary.iterdir())

    output.write(results())
    cells = list(openpyxl.load_workbook(tmp_path / "a.xlsx").active.values)[1]
    assert "".join(cells[2:]) == "😀 long" * 9000 and "row 2 is too long" in caplog.text
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.xlsx", "tmp"]


def test_a_sheet_whose_columns_are_ambiguous_is_not_passed_over(tmp_path):
    book = openpyxl.Workbook()
    for sheet, names in ((book.active, ["text"]), (book.create_sheet(), ["text", "document"])):
        sheet.append(names)
        sheet.append(["It rained all day long."] * len(names))
    book.save(tmp_path / "a.xlsx")
    done = support.run_here("summarize", model=MODEL, input=tmp_path / "a.xlsx", status=2)
    assert "could be any of 'text', 'document'" in done.stderr
