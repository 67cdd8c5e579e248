"""The review page's rules, in Node and with no browser, and merging what editors download."""

import csv
import io
import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import playwright
import pytest

from tests import support
from tfsumm.data.corpus import Corpus
from tfsumm.data.rows import Row
from tfsumm.evaluation.editor_page import EditorPage
from tfsumm.options.reading import ReadOptions

NODE = shutil.which("node") or Path(playwright.__file__).parent / "driver" / "node"
TEMPLATES = support.ROOT / "tfsumm" / "evaluation" / "templates"
SENTENCES = [
    ["Mr. Li left the U.S. Navy.", "Two.", "Two.", "End."],
    ["'=1+1 is it."],
    ['A "b".', "Last."],
]
SUMMARIES = list(map(" ".join, SENTENCES))
TYPED = ["Mine.", "=A1 it is.", "Dr. Ho came.", "", " "]
# A step is an editor's number, with a key's event or with an action and its values. A new tab
# shares its editor's storage. `share` opens every file that has been downloaded.
PLAYER = """
const storageOf = (kept) => ({ getItem: (k) => kept.get(k) ?? null, setItem: kept.set.bind(kept) });
function play([page, steps]) {
  const [files, storages] = [[], [new Map(), new Map()].map(storageOf)];
  const reviews = storages.map((storage) => new Review(page, storage));
  const shown = steps.map(([editor, step]) => {
    let review = reviews[editor];
    const [action, ...values] = step.key ? [actionFor(step, Boolean(review.row.draft))] : step;
    if (action === "newTab") review = reviews[editor] = new Review(page, storages[editor]);
    else if (action === "download") files.push(review.download());
    else if (action === "share") review.open(files);
    else if (action === "takeTheirs") review.act("setMark", review.marksOf(review.current).at(-1));
    else if (action === "strike") review.act("strike", review.sentences[values[0]]?.id);
    else if (action === "editSentence") review.act("edit", review.sentences[values[0]]?.id);
    else if (action) review.act(action, ...values);
    const said = (mark) => [mark.verdict, mark.correction];
    const marks = review.rows.map((_, n) => review.marksOf(n).map(said));
    const learned = review.rows.map((_, n) => review.learned(n));
    return { marks, learned, sentences: review.sentences };
  });
  return { shown, files };
}
console.log(JSON.stringify(JSON.parse(require("fs").readFileSync(0, "utf8")).map(play)));
"""


def page_of(rows, tmp_path):
    """What the script of a page of `rows` is given."""
    page = EditorPage(["query"])
    for row in rows:
        page.add(row, {"summary": row.summary or row.rejected}, None)
    page.write(tmp_path / "page.html", 0o777)
    return json.loads(
        re.search('application/json">(.*)</script>', (tmp_path / "page.html").read_text())[1]
    )


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    rows = [
        Row(str(n), f"Story\0{n}.", (text,), cells=(("query", "=q"),))
        for n, text in enumerate(SUMMARIES)
    ]
    return page_of(rows, tmp_path_factory.mktemp("page"))


def played(*games):
    """Each game is a page and its steps. Gives what is shown after each step, and the files."""
    names = ("review_sentences.js", "review_csv.js", "review_state.js")
    script = "".join((TEMPLATES / name).read_text() for name in names) + PLAYER
    done = subprocess.run(
        [NODE, "-e", script], input=json.dumps(games), text=True, capture_output=True
    )
    assert not done.returncode, done.stderr
    return json.loads(done.stdout)


def alone(page, *steps):
    return played([page, [[0, step] for step in [*steps, ["download"]]]])[0]


def corpus_of(folder, files):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for number, text in enumerate(files):
        (folder / f"{number}.csv").write_text(text, newline="")
    return Corpus(str(folder), ReadOptions(), prompt="{query}")


def learned(folder, files):
    return sorted((row.id, row.summary) for row in corpus_of(folder, files).pairs("train"))


def as_shown(page, shown):
    pairs = zip(page["entries"], shown["learned"], strict=True)
    return sorted({(entry["id"], text) for entry, text in pairs if text})


class Rules:
    """One editor as the manual describes them, written apart from the page's own script.

    A mark is a verdict and a list of sentences, each with whether it was typed.
    """

    def __init__(self):
        self.written = [[(text, False) for text in sentences] for sentences in SENTENCES]
        self.marks = [("", sentences) for sentences in self.written]
        self.drafts, self.row, self.past = {}, 0, []

    def take(self, action, value=None):
        row, draft = self.row, self.drafts.get(self.row)
        before = verdict, sentences = self.marks[row]
        unchanged, edited = self.written[row], sentences
        if draft and action in ("save", "reject") and draft[1] is not None:
            index, typed = draft[0], [(draft[1].strip(), True)] * bool(draft[1].strip())
            edited = (
                typed or sentences
                if index is None
                else [*sentences[:index], *typed, *sentences[index + 1 :]]
            )
        if action == "strike" and not draft and value < len(sentences):
            edited = sentences[:value] + sentences[value + 1 :]
        if action in ("reject", "cancel", "save"):
            self.drafts.pop(row, None)
        if action == "reject" or not edited:
            verdict, sentences = (
                "rejected",
                edited if any(typed for _, typed in edited) else unchanged,
            )
        elif self.text(edited) != self.text(sentences):
            verdict, sentences = verdict * (verdict == "rejected"), edited
        elif action == "accept" and not draft and sentences == unchanged:
            verdict = "accepted"
        elif action == "clear" and not draft:
            verdict, sentences = "", unchanged
        elif action in ("edit", "editSentence"):
            self.drafts.setdefault(row, (value if value in range(len(sentences)) else None, None))
        elif action == "type" and draft:
            self.drafts[row] = (draft[0], value)
        elif action in ("next", "previous", "go"):
            wanted = value if action == "go" else row + (1 if action == "next" else -1)
            self.row = wanted if 0 <= wanted < len(SUMMARIES) else row
        elif action == "newTab":
            self.row, self.past = 0, []
        elif action == "undo" and self.past:
            self.row, mark = self.past.pop()
            self.marks[self.row] = mark
            return
        if (verdict, sentences) != before:
            self.past.append((row, before))
            self.marks[row] = (verdict, sentences)

    def text(self, sentences):
        return " ".join(text for text, _ in sentences)

    def shown(self):
        texts = (self.text(sentences) for _, sentences in self.marks)
        every = zip(self.marks, texts, SUMMARIES, strict=True)
        return [[[verdict, text * (text != summary)]] for (verdict, _), text, summary in every]


def random_step(dice, is_typing):
    """A step, and what it means."""
    keys = {
        "A": "accept",
        "R": "reject",
        "E": "edit",
        "X": "clear",
        "U": "undo",
        "J": "next",
        "K": "previous",
    }
    letter, repeats = dice.choice(list(keys)), dice.random() < 0.2
    key = {
        "key": dice.choice([letter, letter.lower(), "ф"]),
        "code": f"Key{letter}",
        "repeat": repeats,
    }
    is_heard = not is_typing and (not repeats or letter in "JK")
    clicks = [[dice.choice([*keys.values(), "save", "cancel", "newTab"])], ["download"]]
    clicks += [["type", dice.choice(TYPED)], ["go", dice.randint(-1, 3)], ["save"]]
    clicks += [[action, dice.randint(0, 3)] for action in ("strike", "editSentence")]
    special = [({"key": "Escape"}, ["cancel"]), ({"key": "Enter", "ctrlKey": True}, ["save"])]
    options = (
        [(key, [keys[letter] if is_heard else ""])] * 3 + [(c, c) for c in clicks] * 2 + special
    )
    return dice.choice(options)


def test_the_page_follows_the_rules_and_train_reads_the_last_of_any_downloads(page, tmp_path):
    games, expected = [], []
    for seed in range(150):
        dice, rules, steps = random.Random(seed), Rules(), []
        expected.append([])
        while len(steps) < 80:
            step, meaning = random_step(dice, rules.row in rules.drafts)
            if meaning != ["undo"] or not rules.drafts:  # an undo under a draft has its own test
                rules.take(*meaning)
                steps.append([0, step])
                expected[-1].append(rules.shown())
        games.append([page, [*steps, [0, ["download"]]]])
    for marks, game in zip(expected, played(*games), strict=True):
        assert [shown["marks"] for shown in game["shown"][:-1]] == marks
        for files in (game["files"], game["files"][-1:]):
            assert learned(tmp_path / "files", files) == as_shown(page, game["shown"][-1])


def two_editors(dice, count=100):
    steps = []
    for _ in range(count):
        step = dice.choice(
            [random_step(dice, False)[0]] * 6 + [["share"], ["takeTheirs"], ["accept"]]
        )
        steps.append([dice.randint(0, 1), step])
    return [*steps, [1, ["download"]], [0, ["download"]], [0, ["share"]], [0, ["download"]]]


def test_two_editors_keep_their_own_marks_and_a_second_round_wins(page, tmp_path):
    games = [[page, two_editors(random.Random(seed))] for seed in range(80)]
    first_rounds, second_rounds, disputes = played(*games), [], 0
    for seed, ((_, steps), game) in enumerate(zip(games, first_rounds, strict=True)):
        made = [[["", ""]] for _ in SUMMARIES]
        for (_, step), shown in zip(steps, game["shown"], strict=True):
            for known, (mine, *others) in zip(made, shown["marks"], strict=True):
                known += [mine] * (step != ["share"])
                assert all(mark in known for mark in (mine, *others))  # no mark is made of two
        disputes += any(len(marks) > 1 for marks in game["shown"][-1]["marks"])
        for files in (game["files"], game["files"][-1:]):
            assert learned(tmp_path / "files", files) == as_shown(page, game["shown"][-1])
        judged = corpus_of(tmp_path / "files", game["files"]).with_summaries_in("summary")
        if rows := list(judged.rows("test", cells=True)):
            second_rounds.append(
                (game["files"], [page_of(rows, tmp_path), two_editors(random.Random(-seed), 30)])
            )
    assert disputes > 20 and len(second_rounds) > 40
    for (files, (again, _)), game in zip(
        second_rounds, played(*(g for _, g in second_rounds)), strict=True
    ):
        # One text that stands on two rows is learned only if neither rejects it.
        marks = zip(again["entries"], game["shown"][-1]["marks"], strict=True)
        rejected = {(e["id"], e["summary"]) for e, said in marks if "rejected" in dict(said)}
        expected = [pair for pair in as_shown(again, game["shown"][-1]) if pair not in rejected]
        assert learned(tmp_path / "files", files + game["files"]) == expected


def corrected(text):
    return [["edit"], ["type", text], ["save"]]


def test_taking_their_correction_keeps_their_rejection(page, tmp_path):
    steps = [
        [n, step] for n in (0, 1) for step in [["reject"], *corrected(f"By {n}."), ["download"]]
    ]
    (game,) = played([page, [*steps, [0, ["share"]], [0, ["takeTheirs"]], [0, ["download"]]]])
    assert game["shown"][-3]["marks"][0] == [["rejected", "By 0."], ["rejected", "By 1."]]
    assert learned(tmp_path / "files", game["files"][:2]) == []
    rows = corpus_of(tmp_path / "files", game["files"]).rows("train")
    assert [(row.summary, row.rejected) for row in rows] == [("", SUMMARIES[0]), ("By 1.", "")]


def test_an_undo_under_an_open_draft_brings_its_sentence_back_for_good(page):
    for opening, expected in [
        ([["editSentence", 2], ["type", "Mine."]], "Mr. Li left the U.S. Navy. Two. Two. Mine."),
        ([["edit"]], ""),
    ]:
        shown = alone(page, ["strike", 0], *opening, ["undo"], ["save"])["shown"]
        assert shown[-1]["marks"][0] == [["", expected]]


def test_a_sentence_keeps_its_id_when_its_copy_or_the_whole_text_is_changed(page):
    def ids(*steps):
        return [
            s["id"] if isinstance(s["id"], int) else None
            for s in alone(page, *steps)["shown"][-1]["sentences"]
        ]

    assert ids(["editSentence", 1], ["type", "Ask Mr. Ho. Now."], ["save"]) == [0, None, None, 2, 3]
    assert ids(["strike", 1]) == [0, 2, 3]
    assert ids(*corrected("New. Two. Two. Not the End. End.")) == [None, 1, 2, None, 3]


def test_a_spreadsheets_copy_and_an_older_file_open_and_half_a_file_does_not(page, tmp_path):
    (text,) = alone(page, ["reject"], *corrected("Mine."), ["next"], ["accept"])["files"]
    lines = list(csv.reader(io.StringIO(text[1:].replace('"true"', "TRUE"), newline="")))
    for columns in (slice(None), slice(-2)):
        csv.writer(saved := io.StringIO(), delimiter=";").writerows(line[columns] for line in lines)
        game = alone(
            page, ["open", [saved.getvalue()]], *corrected("Better."), ["next"], ["reject"]
        )
        assert game["shown"][0]["marks"] == [
            [["rejected", "Mine."]],
            [["accepted", ""]],
            [["", ""]],
        ]
        assert learned(tmp_path / "files", [saved.getvalue(), *game["files"]]) == [("0", "Better.")]
    with pytest.raises(AssertionError, match="not a whole file"):
        alone(page, ["open", [text[:-20]]])


@pytest.mark.release
def test_a_file_that_libreoffice_has_saved_again_still_opens(page, tmp_path):
    if not (office := shutil.which("soffice")):
        pytest.skip("needs soffice on PATH")
    game = alone(page, ["reject"], *corrected("=A1 costs €5."), ["next"], ["accept"])
    (tmp_path / "a.csv").write_text(game["files"][0], newline="")
    line = [office, f"-env:UserInstallation={tmp_path.as_uri()}/profile", "--infilter=CSV:44,34,76"]
    line += ["--convert-to", "csv:Text - txt - csv (StarCalc):59,34,76", "--outdir", "out", "a.csv"]
    subprocess.run(line, cwd=tmp_path, check=True, capture_output=True)
    saved = (tmp_path / "out/a.csv").read_text()
    assert alone(page, ["open", [saved]])["shown"][0]["marks"] == game["shown"][-1]["marks"]
    assert learned(tmp_path / "files", [saved]) == as_shown(page, game["shown"][-1])
