"""Says what a model is, and what each of its styles was trained on.

python -m tfsumm.describe --model=MODEL [--json]
"""

import json
from dataclasses import dataclass
from typing import Any

from tfsumm import command, runtime
from tfsumm.options.declaration import Options, option
from tfsumm.options.model import MODEL_HELP
from tfsumm.storage import hub, opening
from tfsumm.storage.description import describe


@dataclass(frozen=True)
class DescribeOptions(Options):
    """What is described."""

    model: str = option("", MODEL_HELP)
    json: bool = option(False, "Print one JSON object.")


def main(given: dict[str, Any]) -> None:
    command.require(given, "model")
    options = DescribeOptions.pick(given)
    if not hub.is_checkpoint(options.model) and opening.locate(options.model).is_dir():
        runtime.start_tensorflow()  # only an export's weights need it
    description = describe(model := opening.load_model(options.model))
    text = "\n".join(_lines(description, model.family.title))
    command.show(json.dumps(description) if options.json else text)


def _lines(description: dict[str, Any], title: str) -> list[str]:
    network = title[0].upper() + title[1:]
    network += f" from {description['checkpoint']}" if description["checkpoint"] else ""
    lines = [
        f"{network}: {description['parameters']:,} parameters, "
        f"format {description['format_version']}.",
        f"It reads {description['max_enc_steps']} tokens of a document.",
    ]
    for name, style in description["styles"].items():
        limit = f" and {style['max_chars']} characters" if style["max_chars"] else ""
        lines += [
            "",
            f"Style {name}" + " (the default)" * (name == description["default_style"]),
            f"  Casing: {style['casing']}. Length: {style['min_length']} to {style['max_length']} "
            f"tokens{limit}. Long documents: {style['long_documents']}. Risk: {style['risk']}.",
        ]
        lines += [f"  Prompt: {style['prompt']}"] * bool(style["prompt"])
        runs = [_run(entry) for entry in description["history"] if entry["style"] == name]
        lines += runs or ["  No record of its training."]
    return lines


def _run(entry: dict[str, Any]) -> str:
    rouge = " / ".join(f"{value:.1f}" for value in entry["validation"].values())
    origin = f"from {entry['started_from'] or 'nothing'}"
    if "teacher" in entry:
        origin += f", taught by {entry['teacher']} on {entry['taught_rows']:,} articles"
    return (
        f"  {entry['date']}: {entry['rows']:,} rows of {entry['corpus']}, {origin}; "
        f"ROUGE-1 / 2 / Lsum {rouge} on {entry['validation_rows']} validation rows."
    )


if __name__ == "__main__":
    command.run(__doc__, (DescribeOptions,), main)
