"""Makes a run folder from a checkpoint of See et al.'s TensorFlow 1 pointer-generator.

    python -m tfsumm.import_checkpoint --checkpoint=PREFIX --vocab_path=FILE --run_dir=DIR

Sizes are read from the checkpoint. The lengths below are the original program's.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any

from tfsumm import command, runtime
from tfsumm.errors import UserError
from tfsumm.options.declaration import Options, option
from tfsumm.options.model import DecodeOptions, refuse_minimum_above_maximum
from tfsumm.storage import trained
from tfsumm.storage.run_folder import INITIAL, RunFolder
from tfsumm.storage.style import FormatConfig, GenerationConfig, Style
from tfsumm.text.vocabulary import read_vocab_file


@dataclass(frozen=True)
class ImportOptions(Options):
    """The checkpoint, and what it does not record."""

    checkpoint: str = option("", "The checkpoint's prefix, such as train/model.ckpt-238410.")
    vocab_path: str = option("", "The `vocab` file that it was trained with.")
    run_dir: str = option("", "The run folder to make.")
    max_enc_steps: int = option(400, "Tokens read from an article.", low=1)
    max_dec_steps: int = option(100, "Most tokens in a summary.", low=1)
    min_dec_steps: int | None = option(None, "Fewest tokens. [35% of max_dec_steps]", low=0)
    tokenizer: str = option(
        "treebank",
        "`treebank` splits raw text as the original's data was, and leaves tokenized text alone.",
        choices=("words", "treebank", "whitespace"),
    )


def main(given: dict[str, Any]) -> None:
    command.require(given, "checkpoint", "vocab_path", "run_dir")
    options = ImportOptions.pick(given)
    folder = RunFolder(options.run_dir)
    if folder.has_begun:
        raise UserError(f"{folder.path} already holds a run")
    runtime.start_tensorflow()
    from tfsumm.model import networks

    sizes, weights = networks.read_original_checkpoint(options.checkpoint)
    vocabulary = read_vocab_file(options.vocab_path, sizes.vocab_size)
    if len(vocabulary) != sizes.vocab_size:
        raise UserError(
            f"{options.vocab_path} gives {len(vocabulary)} words, "
            f"but the checkpoint has {sizes.vocab_size}"
        )
    from tfsumm.text.word_splitter import TREEBANK_BRACKETS

    brackets = TREEBANK_BRACKETS if options.tokenizer != "whitespace" else {}
    spellings = tuple(brackets.get(word, word) for word in vocabulary.words)
    vocabulary = dataclasses.replace(vocabulary, spellings=spellings)
    sizes = dataclasses.replace(sizes, **sizes.only(options.as_dict()))
    usual = options.max_dec_steps * 35 // 100
    fewest = usual if options.min_dec_steps is None else options.min_dec_steps
    refuse_minimum_above_maximum(fewest, options.max_dec_steps)
    decode = DecodeOptions()
    casing = "plain" if options.tokenizer == "whitespace" else "sentence"
    style = Style(
        GenerationConfig(fewest, options.max_dec_steps, decode.length_penalty),
        format=FormatConfig(casing),
    )
    model = trained.TrainedModel(sizes, decode, {"source": style}, vocabulary, weights)
    with folder.locked():
        trained.save_best(folder.best(INITIAL), model)
        folder.record(None)
    print(folder.path)


if __name__ == "__main__":
    command.run(__doc__, (ImportOptions,), main)
