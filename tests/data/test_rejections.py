"""A summary that an editor rejected is never learned, and is no reference."""

import pytest

from tests import support
from tfsumm.data.corpus import Corpus
from tfsumm.data.pipeline.prepared import PreparedExamples
from tfsumm.errors import UserError
from tfsumm.options.reading import ReadOptions

HEADER = "article,summary,supported,review_key\n"


def learned(path, split="train"):
    return [row.references for row in Corpus(str(path), ReadOptions()).pairs(split)]


@pytest.mark.parametrize(
    "verdict, is_learned",
    [
        ("N", False),
        ("rejected", False),
        (" FALSE ", False),
        ("Not supported", False),
        ("Y", True),
        ("accepted", True),
        ("", True),
    ],
)
def test_a_plain_english_verdict_is_read(verdict, is_learned, tmp_path):
    (tmp_path / "a.csv").write_text(f"{HEADER}It rained.,Rain,{verdict},\n")
    assert learned(tmp_path / "a.csv") == [("Rain",)] * is_learned


@pytest.mark.parametrize("verdict", ["FALSCH", "maybe", "2"])
def test_any_other_verdict_is_refused_by_file_and_line(verdict, tmp_path):
    (path := tmp_path / "a.csv").write_text(
        f"{HEADER}It rained.,Rain,true,\nIt is dry.,Sun,{verdict},\n"
    )
    with pytest.raises(UserError, match=f"a.csv:3: supported is '{verdict}'"):
        learned(path)
    assert len(list(Corpus(str(path), ReadOptions()).rows("train", ("article",)))) == 2


@pytest.mark.parametrize("header", [HEADER, HEADER.title()])
@pytest.mark.parametrize("other", ["true,r2", ",", "true,", ",r1", "true,r1"])
@pytest.mark.parametrize("name", ["a.csv", "z.csv"])
def test_a_rejection_holds_against_the_same_pair_anywhere(header, other, name, tmp_path):
    (tmp_path / "m.csv").write_text(f"{header}It rained.,It was dry.,false,r1\n")
    (tmp_path / name).write_text(
        f"{header}It  rained.,it was dry.,{other}\nIt snowed.,It was dry.,,\n"
    )
    assert [row.article for row in Corpus(str(tmp_path), ReadOptions()).pairs("train")] == [
        "It snowed."
    ]


def test_a_rejection_holds_in_another_split_and_among_several_references(tmp_path):
    pair = {"article": "It rained.", "summary": "Dry"}
    support.write_rows(tmp_path / "train.jsonl", [pair | {"supported": False}])
    support.write_rows(tmp_path / "test.jsonl", [pair | {"references": ["Wet"]}])
    assert learned(tmp_path, "test") == [("Wet",)]


def test_a_rejection_in_the_target_holds_against_a_teacher(tmp_path):
    rows = [row | {"summary": row["article"]} for row in support.stories(30, seed=5)]
    target = [*rows[:20], *(row | {"supported": False} for row in rows[20:24])]
    given = support.QUICK | {"init_from": support.RELEASED / "run", "run_dir": tmp_path / "run"}
    given |= {"target": support.write_rows(tmp_path / "mine.jsonl", target), "teacher": "given"}
    support.prepare(
        given | {"teacher_input": [support.write_rows(tmp_path / "llm.jsonl", rows[20:])]}
    )
    assert len(PreparedExamples(tmp_path / "run" / "prepared" / "taught")) == 6
