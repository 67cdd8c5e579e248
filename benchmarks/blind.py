"""Reading several systems' summaries with their names hidden, and counting the sound ones.

python -m benchmarks.blind ROWS NAME=FILE [NAME=FILE ...] --sheet=SHEET [--verdicts=CSV]

ROWS is JSON Lines, and each FILE is what `summarize` wrote for them in that format. This writes
SHEET, in which each article has its distinct summaries in a shuffled order. Between each one's
brackets put y if it is sound, w if it credits the wrong person, and n for any other fault. Then
give the command again: it counts them, and keeps them in CSV.
"""

import argparse
import csv
import hashlib
import json
import re
import sys
from pathlib import Path
from typing import Any

import scipy

Outputs = dict[str, dict[str, Any]]  # one system's rows, by id
Verdicts = dict[str, str]  # by id
_MEANINGS = {"y": "sound", "w": "wrong person", "n": "faulty"}
_HIDDEN = ("id", "summary", "references")
_VERDICT = re.compile(r"(?m)^\[([ynw])\] (\w+) ")


def label(row: dict[str, Any]) -> str:
    """Equal summaries of an article share one label, and so one verdict."""
    return hashlib.sha256(f"{row['id']} {row['summary']}".encode()).hexdigest()[:6]


def by_id(path: str | Path) -> Outputs:
    return {str(row["id"]): row for row in map(json.loads, Path(path).read_text().splitlines())}


def of_rows(rows: Outputs, paths: dict[str, Any]) -> dict[str, Outputs]:
    systems = {name: by_id(path) for name, path in paths.items()}
    return {name: {row_id: own[row_id] for row_id in rows} for name, own in systems.items()}


def read_or_write(sheet: Path, rows: Outputs, systems: dict[str, Outputs]) -> dict[str, Verdicts]:
    """Each system's verdicts, if the sheet has them all. It keeps those that it has already."""
    marks = _VERDICT.findall(sheet.read_text()) if sheet.exists() else []
    given = {key: mark for mark, key in marks}
    lines = []
    for row_id, row in rows.items():
        texts = {label(own[row_id]): own[row_id]["summary"] for own in systems.values()}
        fields = (str(value) for key, value in row.items() if key not in _HIDDEN)
        lines += [f"# {row_id}", *(" ".join(each.split()) for each in fields)]
        lines += [f"[{given.get(k, ' ')}] {k} {' '.join(texts[k].split())}" for k in sorted(texts)]
    if unread := sum(line.startswith("[ ] ") for line in lines):
        sheet.write_text("\n".join(lines) + "\n")
        print(f"{sheet} has {unread} summaries to read", file=sys.stderr)
        return {}
    return {
        name: {row_id: _MEANINGS[given[label(row)]] for row_id, row in own.items()}
        for name, own in systems.items()
    }


def sound(verdicts: Verdicts) -> int:
    return list(verdicts.values()).count("sound")


def counts(own: Verdicts, first: Verdicts) -> dict[str, float]:
    """The p-value is that of a sign test, on the rows where this system and the first differ."""
    mended = sum(own[key] == "sound" != first[key] for key in own)
    spoiled = sum(first[key] == "sound" != own[key] for key in own)
    found: dict[str, float] = {"rows": len(own), "sound": sound(own)}
    found["wrong_person"] = list(own.values()).count("wrong person")
    if mended + spoiled:
        p_value = scipy.stats.binomtest(mended, mended + spoiled).pvalue
        found |= {"mended": mended, "spoiled": spoiled, "p_value": round(float(p_value), 3)}
    return found


def main(options: argparse.Namespace) -> None:
    rows = by_id(options.rows)
    systems = of_rows(rows, dict(each.split("=", 1) for each in options.systems))
    verdicts = read_or_write(options.sheet, rows, systems)
    for name, own in verdicts.items():
        print(json.dumps({"system": name, **counts(own, next(iter(verdicts.values())))}))
    if verdicts and options.verdicts:
        with options.verdicts.open("w", newline="") as file:
            table = csv.writer(file, lineterminator="\n")
            table.writerow(["id", *verdicts])
            table.writerows([key, *(own[key] for own in verdicts.values())] for key in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows")
    parser.add_argument("systems", nargs="+", metavar="NAME=FILE")
    parser.add_argument("--sheet", type=Path, required=True)
    parser.add_argument("--verdicts", type=Path)
    main(parser.parse_args())
