"""Finds the validation rows on which an export measures what its choices cost."""

from tfsumm import files
from tfsumm.data.corpus import Corpus, draw
from tfsumm.data.rows import Row
from tfsumm.storage import opening, seen
from tfsumm.storage.run_folder import stored_row


def of_run(model: str, style: str) -> list[Row]:
    """Returns the rows that the style was validated on, if `model` is a run that has them."""
    folder = opening.run_of(model)
    path = folder.prepared / "validation.json"
    if not (folder.has_begun and path.is_file()):
        return []
    run, stored = folder.run_options(), files.read_json(path)
    role_rows = (
        stored.get(role, []) for role in ("source", "target") if run.style_name(role) == style
    )
    return list(map(stored_row, next(role_rows, [])))


def of_corpus(model: str, corpus: Corpus, most: int) -> list[Row]:
    """Draws validation pairs from a corpus, or from a single file, without those that `model`
    trained on.
    """
    met = seen.read(model)
    unlearned = (row for row in corpus.pairs("validation") if met.allows("validation", row))
    return draw(unlearned, most, 0)
