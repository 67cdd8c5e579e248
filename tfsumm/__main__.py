"""`python -m tfsumm` lists the commands, and `python -m tfsumm --version` prints the version."""

import importlib.metadata
import sys

COMMANDS = {
    "train": "Train a summarizer on your pairs, and export it",
    "summarize": "Summarize files, or standard input",
    "check": "Say which sentences of anyone's summaries their articles support",
    "evaluate": "Score a model, predictions or a baseline with ROUGE",
    "describe": "Say what a model is, and what each of its styles was trained on",
    "export": "Write a model as a SavedModel for TF-Serving",
    "serve": "Serve an export over gRPC and REST",
    "compare": "Train and score every method on one pair of corpora",
    "analyze": "Set corpora side by side, and see what a model attends to",
    "import_checkpoint": "Open a checkpoint of See et al.'s TensorFlow 1 program",
}


def main(arguments: list[str]) -> int:
    if arguments == ["--version"]:
        print("tfsumm", importlib.metadata.version("tfsumm"))
    elif arguments in ([], ["-h"], ["--help"]):
        lines = (f"  python -m tfsumm.{name:19}{what}" for name, what in COMMANDS.items())
        print("\n".join(["Commands, each with its own --help:", "", *lines]))
    else:
        meant = "python -m tfsumm" + (f".{arguments[0]}" if arguments[0] in COMMANDS else "")
        print(f"error: unexpected {arguments[0]!r}; try {meant}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
