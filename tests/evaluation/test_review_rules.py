"""The review page's rules, in Node and with no browser, and merging what editors download."""

import csv
import io
import json
import random
import shutil
import subprocess
from pathlib import Path

import playwright
import pytest

from tests import support
from tfsumm.data.corpus import Corpus
from tfsumm.options.reading import ReadOptions

NODE = shutil.which("node") or Path(playwright.__file__).parent / "driver" / "node"
TEMPLATES = support.ROOT / "tfsumm" / "evaluation" / "templates"
SUMMARIES = ["One. Two.", "'=1+1", '- a "b",\n- c', "Last."]
PAGE = {"key": "page", "fields": ["query"]}
PAGE["entries"] = [
    {"id": str(n), "key": f"r{n}", "fields": ["=q"], "article": f"Story {n}.", "summary": text}
    for n, text in enumerate(SUMMARIES)
]
# A step is a key's event, or a button's action with its values. A new tab shares the storage.
PLAYER = """
const [page, games] = JSON.parse(require("fs").readFileSync(0, "utf8"));
console.log(JSON.stringify(games.map((steps) => {
  const kept = new Map();
  const storage = { getItem: (key) => kept.get(key) ?? null, setItem: kept.set.bind(kept) };
  let review = new Review(page, storage);
  return steps.map((step) => {
    const [action, ...values] = step.key ? [actionFor(step, Boolean(review.row.draft))] : step;
    if (action === "newTab") review = new Review(page, storage);
    else if (action) review.act(action, ...values);
    return review.download();
  });
})));
"""


def played(*games):
    """For each game, the file that would be downloaded after each step."""
    script = (TEMPLATES / "review_state.js").read_text() + PLAYER
    done = subprocess.run(
        [NODE, "-e", script], input=json.dumps([PAGE, games]), text=True, capture_output=True
    )
    assert not done.returncode, done.stderr
    return json.loads(done.stdout)


def read(folder, **texts):
    folder.mkdir(exist_ok=True)
    for name, text in texts.items():
        (folder / f"{name}.csv").write_text(text, newline="")
    rows = Corpus(str(folder), ReadOptions(), prompt="{query}").rows("train")
    return [(int(row.id), row.summary or row.rejected, row.supported) for row in rows]


class Rules:
    """What the manual says, written apart from the page's own script."""

    def __init__(self):
        self.marks, self.drafts, self.row, self.past = {}, {}, 0, []

    def take(self, action, *values):
        row, marks = self.row, dict(self.marks)
        verdict, correction = marks.get(row, (None, ""))
        draft = self.drafts.get(row)
        if action in ("reject", "cancel", "save"):
            self.drafts.pop(row, None)
        if action == "accept" and draft is None and not correction:
            marks[row] = (True, "")
        elif action == "reject":
            marks[row] = (False, correction)
        elif action == "clear" and draft is None:
            marks[row] = (None, "")
        elif action == "save" and (draft or "").strip() not in ("", correction or SUMMARIES[row]):
            marks[row] = (False if verdict is False else None, draft * (draft != SUMMARIES[row]))
        elif action == "edit":
            self.drafts.setdefault(row, correction or SUMMARIES[row])
        elif action == "type" and draft is not None:
            self.drafts[row] = values[0]
        elif action in ("next", "previous", "go"):
            wanted = values[0] if values else row + (1 if action == "next" else -1)
            self.row = wanted if 0 <= wanted < len(SUMMARIES) else row
        elif action == "newTab":
            self.row, self.past = 0, []
        elif action == "undo" and self.past:
            self.row, self.marks = self.past.pop()
            return
        if marks.get(row, (None, "")) != (verdict, correction):
            self.past.append((row, self.marks))
            self.marks = marks

    def lines(self):
        for row, (verdict, correction) in sorted(self.marks.items()):
            yield from [(row, SUMMARIES[row], verdict)] * (verdict is not None)
            yield from [(row, correction, True)] * bool(correction)


def random_game(seed):
    """Its steps, and the lines that the file must have after each."""
    dice, rules, steps, expected = random.Random(seed), Rules(), [], []
    keys = {
        "A": "accept",
        "R": "reject",
        "E": "edit",
        "X": "clear",
        "U": "undo",
        "J": "next",
        "K": "previous",
    }
    for _ in range(80):
        letter, repeats = dice.choice(list(keys)), dice.random() < 0.2
        key = {
            "key": dice.choice([letter, letter.lower(), "ф", "α"]),
            "code": f"Key{letter}",
            "repeat": repeats,
        }
        is_heard = rules.row not in rules.drafts and (not repeats or letter in "JK")
        click = dice.choice([*keys.values(), "save", "cancel", "newTab"])
        typed = ["type", dice.choice(["", " ", "Mine.", "=A1", "'-x", SUMMARIES[rules.row]])]
        moved = ["go", dice.randint(-1, 4)]
        step, meaning = dice.choice(
            [(key, [keys[letter] if is_heard else ""])] * 3
            + [([click], [click])] * 3
            + [(typed, typed)] * 2
            + [
                (moved, moved),
                ({"key": "Escape"}, ["cancel"]),
                ({"key": "Enter", "ctrlKey": True}, ["save"]),
            ]
        )
        rules.take(*meaning)
        steps.append(step)
        expected.append(list(rules.lines()))
    return steps, expected


def test_the_file_has_just_the_verdicts_that_were_given_and_undo_restores_the_state_before(
    tmp_path,
):
    games = [random_game(seed) for seed in range(150)]
    for (_, expected), files in zip(games, played(*(steps for steps, _ in games)), strict=True):
        for lines, text in zip(expected, files, strict=True):
            header, *rows = csv.reader(io.StringIO(text[1:], newline=""))
            assert header == ["id", "query", "article", "summary", "supported", "review_key"]
            assert [(int(r[0]), r[3].removeprefix("'"), r[4] == "true") for r in rows] == lines
        assert read(tmp_path, last=files[-1]) == expected[-1]
    assert sum(len(expected[-1]) > 2 for _, expected in games) > 20


def test_a_sentence_is_struck_out_or_corrected_alone(tmp_path):
    steps = [
        ["edit", 5, 9],
        ["type", "Three."],
        ["save"],
        ["go", 2],
        ["strike", 2, 8],
        ["go", 3],
        ["strike", 0, 5],
    ]
    expected = [(0, "One. Three.", True), (2, "- c", True), (3, "Last.", False)]
    assert read(tmp_path, mine=played(steps)[0][-1]) == expected


def test_two_editors_files_merge_and_a_dispute_is_left_out_until_it_is_settled(tmp_path, caplog):
    corrected = [["edit"], ["type", "Mine."], ["save"]]
    ann = [["accept"], ["next"], ["accept"], ["next"], ["reject"], ["next"], ["accept"]]
    bob = [["reject"], ["next"], ["accept"], ["next"], ["reject"], *corrected, ["next"], *corrected]
    ann, bob = (files[-1] for files in played(ann, bob))
    agreed = [(1, "'=1+1", True), (2, SUMMARIES[2], False), (2, "Mine.", True)]
    assert read(tmp_path / "both", ann=ann, bob=bob) == agreed
    assert "left out 2 row(s) on which editors disagree" in caplog.text

    saved_again = io.StringIO()  # as a spreadsheet does
    lines = csv.reader(io.StringIO(bob[1:].replace('"true"', "TRUE"), newline=""))
    csv.writer(saved_again, delimiter=";").writerows(lines)
    opened, settled, _, undone = played(
        [["open", [ann, saved_again.getvalue()]], ["reject"], ["undo"], ["undo"]]
    )[0]
    assert read(tmp_path / "one", merged=opened) == agreed
    assert read(tmp_path / "one", merged=settled) == [(0, SUMMARIES[0], False), *agreed]
    assert read(tmp_path / "one", merged=undone) == []
    with pytest.raises(AssertionError, match="not a whole file"):
        played([["open", [ann[:-20]]]])
