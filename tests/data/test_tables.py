"""Workbooks in, and tables out, each read back by another library than wrote it."""

import csv
import datetime
import random
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter

from tests import support
from tfsumm.api import UserError
from tfsumm.data.corpus import Corpus
from tfsumm.data.formats.table_output import Table
from tfsumm.options.reading import ReadOptions

CASES = support.ROOT / "tests" / "cases"
AWKWARD = [
    "<r>x</r>",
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


def as_csv(source, folder):
    """The input's columns, as a CSV output has them."""
    with written(source, folder / "o.csv").open(newline="", encoding="utf-8-sig") as file:
        return [line[:-1] for line in csv.reader(file)]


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
    assert as_csv(path, tmp_path) == [
        ["ID", "Article", "Summary", "day", "sheet", "text"],
        ["007", "One.", "1", "2024-05-01 00:00:00", "may", ""],
        ["8", "2024", "", "", "may", ""],
        ["", "", "d", "", "june", "c"],
    ]


def test_what_cannot_be_read_or_held_is_refused_by_its_cause(tmp_path):
    save_workbook(tmp_path / "in.xlsx", data=[["body"], ["a"]])
    (tmp_path / "cut.xlsx").write_bytes((tmp_path / "in.xlsx").read_bytes()[:900])
    save_csv(tmp_path / "long.csv", [["text"], ["a"], ["b" * 40_000]])
    causes = {"in.xlsx": "sheet 'data'.*--article_field", "cut.xlsx": "not a whole .xlsx"}
    for name, cause in (causes | {"long.csv": "'text' of row 2 has over 32,767"}).items():
        with pytest.raises(UserError, match=cause):
            written(tmp_path / name, tmp_path / "out.xlsx")
    assert not (tmp_path / "out.xlsx").exists()


def test_cells_pass_through_as_the_workbook_showed_them(tmp_path):
    assert [line[0] for line in as_csv(CASES / "merged.xlsx", tmp_path)[1:]] == ["Acme"] * 3
    shown = ["2024-03-04", "15%", "00501", "$1,234.50", "09:30:00", "30:00:00", "True", "open"]
    assert as_csv(CASES / "types.xlsx", tmp_path)[1][1:10] == [*shown, "012-34-5678"]
    theirs, ours = (
        [
            (c.value, c.number_format, c.hyperlink and c.hyperlink.target)
            for c in book.active[2][:10]
        ]
        for book in map(
            openpyxl.load_workbook,
            (CASES / "types.xlsx", written(CASES / "types.xlsx", tmp_path / "o.xlsx")),
        )
    )
    assert ours == theirs


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize(
    ("case", "column", "expected"),
    [
        ("nanos.parquet", "at", None),
        ("surrogate.jsonl", "preview", "cut \\ud83d"),
        ("bigint_and_float.jsonl", "k", "1152921504606846976"),
    ],
)
def test_a_side_column_that_the_format_cannot_take_is_kept(case, column, expected, kind, tmp_path):
    if not expected:
        expected = pyarrow.parquet.read_table(CASES / case)[column].cast("string")[0].as_py()
    output = written(CASES / case, tmp_path / f"o.{kind}")
    if kind == "parquet":
        found = pyarrow.parquet.read_table(output)[column].cast("string")[0].as_py()
    else:
        is_csv = kind == "csv"
        lines = (
            as_csv(CASES / case, tmp_path)
            if is_csv
            else openpyxl.load_workbook(output).active.values
        )
        found = dict(zip(*list(lines)[:2], strict=True))[column]
    assert found == expected


def test_escapes_and_long_numbers_survive_a_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as workbook:  # it shares strings, as Excel does
        workbook.add_worksheet().write_column(0, 0, ["Article", "col_x0020_name", "#N/A"])
    rows = Corpus(str(tmp_path / "in.xlsx"), ReadOptions()).rows("test", ("article",))
    assert [row.article for row in rows] == ["col_x0020_name", ""]
    long = "0.12345678901234567890123"
    (tmp_path / "in.jsonl").write_text(f'{{"text": "a", "x": {long}, "y": {0.1 + 0.2}}}')
    sheet = openpyxl.load_workbook(written(tmp_path / "in.jsonl", tmp_path / "o.xlsx")).active
    assert (sheet["B2"].value, sheet["C2"].value) == (long, 0.1 + 0.2)


def test_a_strict_workbook_and_a_cell_of_many_emoji_are_refused(tmp_path):
    with (
        zipfile.ZipFile(CASES / "merged.xlsx") as usual,
        zipfile.ZipFile(tmp_path / "strict.xlsx", "w") as strict,
    ):
        namespace = b"schemas.openxmlformats.org/spreadsheetml/2006"
        for name in usual.namelist():
            content = usual.read(name).replace(namespace, b"purl.oclc.org/ooxml/spreadsheetml")
            strict.writestr(name, content)
    save_csv(tmp_path / "emoji.csv", [["text"], ["😀" * 20_000]])
    for name, cause in {"strict.xlsx": "Strict Open XML", "emoji.csv": "over 32,767"}.items():
        with pytest.raises(UserError, match=cause):
            written(tmp_path / name, tmp_path / "out.xlsx")
