"""Workbooks in, and tables out, each read back by another library than wrote it."""

import csv
import datetime
import random

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests import support
from tfsumm.api import UserError
from tfsumm.config import ReadOptions
from tfsumm.data.corpus import Corpus
from tfsumm.data.table_output import Table

AWKWARD = [
    "007",
    "=1+1",
    "+cmd",
    "@a",
    "-5",
    "1e5",
    'a "b", c',
    "two\nlines",
    "\x07bell",
    "Ørsted 東京",
]


def written(source, output, added="model_summary"):
    corpus = Corpus(str(source), ReadOptions())
    table, rows = (
        Table(output, {added: str}, corpus.paths()),
        list(corpus.rows("test", ("article",), True)),
    )
    for row in rows:
        table.note(row)
    with output.open("wb") as file:
        table.write(file, ((row, [row.article.upper()]) for row in rows))
    return output


def save_csv(path, lines):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(lines)
    return path


def save_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for name, lines in sheets.items():
        sheet = workbook.create_sheet(name)
        for line in lines:
            sheet.append(line)
    workbook.save(path)
    return workbook


@pytest.mark.parametrize("kind", ["csv", "tsv", "xlsx", "parquet"])
def test_every_cell_comes_back_as_text_and_none_is_a_formula(kind, tmp_path):
    dice = random.Random(0)
    lines = [dice.choices(AWKWARD, k=3) for _ in range(40)]
    output = written(
        save_csv(tmp_path / "in.csv", [["note", "article", "note"], *lines]), tmp_path / f"o.{kind}"
    )
    expected = [["note", "article", "note", "model_summary"], *([*n, n[1].upper()] for n in lines)]
    if kind == "xlsx":
        cells = list(openpyxl.load_workbook(output).active.iter_rows())
        assert {cell.data_type for line in cells for cell in line} == {"s"}
        found = [[openpyxl.utils.escape.unescape(cell.value) for cell in line] for line in cells]
    elif kind == "parquet":
        table, expected[0][2] = pyarrow.parquet.read_table(output), "note_2"
        found = [table.column_names, *(list(row.values()) for row in table.to_pylist())]
    else:
        with output.open(newline="", encoding="utf-8-sig") as file:
            found = list(csv.reader(file, delimiter="," if kind == "csv" else "\t"))
        expected = [["'" * (cell[0] in "=+@") + cell for cell in line] for line in expected]
    assert found == expected


def test_parquet_keeps_its_types_and_json_its_every_key(tmp_path):
    columns = {"n": pa.array([1, None], pa.int8()), "text": ["a", "b"], "tags": [[1], []]}
    pyarrow.parquet.write_table(table := pa.table(columns), tmp_path / "in.parquet")
    found = pyarrow.parquet.read_table(written(tmp_path / "in.parquet", tmp_path / "o.parquet"))
    assert found.drop_columns("model_summary").equals(table)
    rows = [{"text": "a", "risk": 1, "x": {"y": 1}}, {"text": "b", "risk": "high", "n": 2}]
    output = written(
        support.write_rows(tmp_path / "in.jsonl", rows), tmp_path / "j.parquet", "risk"
    )
    assert pyarrow.parquet.read_table(output).to_pydict() == {
        "text": ["a", "b"],
        "risk": ["1", "high"],
        "x": ['{"y": 1}', None],
        "n": [None, 2],
        "risk_2": ["A", "B"],
    }


def test_a_workbook_is_read_as_it_looks(tmp_path, caplog):
    day = datetime.datetime(2024, 5, 1)
    data = [
        ["Our cases"],
        [],
        ["ID", "Article", "Summary", "day"],
        [7, "One.", "1", day],
        [],
        [8, 2024, None],
    ]
    path = tmp_path / "in.xlsx"
    workbook = save_workbook(
        path, notes=[["read me"]], may=data, june=[["text", "summary"], ["c", "d"]]
    )
    workbook["may"]["A4"].number_format = "000"
    workbook.save(path)
    rows = [(r.id, r.article, r.summary) for r in Corpus(str(path), ReadOptions()).rows("train")]
    assert rows == [("007", "One.", "1"), (8, "2024", ""), (2, "c", "d")]
    assert "passed over" in caplog.text and "'notes'" in caplog.text
    assert openpyxl.load_workbook(written(path, tmp_path / "o.xlsx")).active["D2"].value == day


def test_what_cannot_be_read_or_held_is_refused_by_its_cause(tmp_path):
    save_workbook(tmp_path / "in.xlsx", data=[["body"], ["a"]])
    (tmp_path / "cut.xlsx").write_bytes((tmp_path / "in.xlsx").read_bytes()[:900])
    save_csv(tmp_path / "long.csv", [["text"], ["a"], ["b" * 40_000]])
    causes = {"in.xlsx": "sheet 'data'.*--article_field", "cut.xlsx": "not a whole .xlsx"}
    for name, cause in (causes | {"long.csv": "'text' of row 2 has over 32,767"}).items():
        with pytest.raises(UserError, match=cause):
            written(tmp_path / name, tmp_path / "out.xlsx")
    assert not (tmp_path / "out.xlsx").exists()
