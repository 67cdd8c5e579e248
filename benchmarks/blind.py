"""Reading several systems' summaries with their names hidden, and counting the sound ones.

python -m benchmarks.blind ROWS NAME=FILE [NAME=FILE ...] --sheet=SHEET [--verdicts=CSV]

ROWS is JSON Lines, and each FILE is what `summarize` wrote for it in that format. The first time,
this writes SHEET, in which each article has its distinct summaries in a shuffled order. Put y or n
between each one's brackets, and give the command again: it counts them, and keeps them in CSV.
"""

import argparse
import csv
import hashlib
import json
import re
from pathlib import Path
from typing import Any

import scipy

Outputs = dict[str, dict[str, Any]]  # one system's rows, by id
_HIDDEN = ("id", "summary", "references")
_VERDICT = re.compile(r"(?m)^\[([yn])\] (\w+) ")


def label(row: dict[str, Any]) -> str:
    """Equal summaries of an article share one label, and so one verdict."""
    return hashlib.sha256(f"{row['id']} {row['summary']}".encode()).hexdigest()[:6]


def by_id(path: str) -> Outputs:
    return {str(row["id"]): row for row in map(json.loads, Path(path).read_text().splitlines())}


def sheet_of(rows: Outputs, systems: dict[str, Outputs]) -> str:
    lines = []
    for row_id, row in rows.items():
        texts = {label(own[row_id]): own[row_id]["summary"] for own in systems.values()}
        fields = (str(value) for key, value in row.items() if key not in _HIDDEN)
        lines += [f"# {row_id}", *(" ".join(each.split()) for each in fields)]
        lines += [f"[ ] {key} {' '.join(texts[key].split())}" for key in sorted(texts)]
    return "\n".join(lines) + "\n"


def verdicts_on(systems: dict[str, Outputs], sheet: str) -> dict[str, dict[str, bool]]:
    given = {key: mark == "y" for mark, key in _VERDICT.findall(sheet)}
    if unread := {label(row) for own in systems.values() for row in own.values()} - set(given):
        raise SystemExit(f"The sheet has no verdict on {', '.join(sorted(unread))}")
    return {
        name: {row_id: given[label(row)] for row_id, row in own.items()}
        for name, own in systems.items()
    }


def counts(own: dict[str, bool], first: dict[str, bool]) -> dict[str, float]:
    """The p-value is that of a sign test, on the rows where this system and the first differ."""
    mended = sum(own[key] and not first[key] for key in own)
    spoiled = sum(first[key] and not own[key] for key in own)
    found: dict[str, float] = {"rows": len(own), "sound": sum(own.values())}
    if mended + spoiled:
        p_value = scipy.stats.binomtest(mended, mended + spoiled).pvalue
        found |= {"mended": mended, "spoiled": spoiled, "p_value": round(float(p_value), 3)}
    return found


def main(options: argparse.Namespace) -> None:
    systems = {name: by_id(path) for name, path in (each.split("=", 1) for each in options.systems)}
    if not options.sheet.exists():
        options.sheet.write_text(sheet_of(by_id(options.rows), systems))
        return
    verdicts = verdicts_on(systems, options.sheet.read_text())
    for name, own in verdicts.items():
        print(json.dumps({"system": name, **counts(own, next(iter(verdicts.values())))}))
    if options.verdicts:
        with options.verdicts.open("w", newline="") as file:
            table = csv.writer(file, lineterminator="\n")
            table.writerow(["id", *verdicts])
            for row_id in next(iter(verdicts.values())):
                table.writerow([row_id, *(str(own[row_id]).lower() for own in verdicts.values())])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows")
    parser.add_argument("systems", nargs="+", metavar="NAME=FILE")
    parser.add_argument("--sheet", type=Path, required=True)
    parser.add_argument("--verdicts", type=Path)
    main(parser.parse_args())
