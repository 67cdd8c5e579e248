"""Which rows each use may have, over chains of runs."""

import random

import numpy as np
import pytest

from tests import support
from tfsumm.data.splits import Seen, Splits, Use, assign, hashes_of
from tfsumm.errors import UserError
from tfsumm.options.train_config import TrainConfig
from tfsumm.training.setup.corpora import RunCorpora


def hashes(numbers):
    return np.array(sorted(numbers), np.uint64)


@pytest.mark.parametrize("seed", range(20))
def test_no_chain_of_runs_validates_on_what_it_learned_or_learns_what_it_held_out(seed):
    """Plain sets keep the books, over corpora and splits that overlap at random."""
    dice, ended = random.Random(seed), 0
    articles = [dice.getrandbits(64) for _ in range(400)]

    def some(most):
        return hashes(dice.sample(articles, dice.randint(3, most)))

    models = [(Seen(), set(), set(), set())]  # each with what it trained on, validated on and held
    for _ in range(25):
        parents = dice.choices(models, k=2)  # a starting model and a teacher
        trained, validated, held = (parents[0][n] | parents[1][n] for n in (1, 2, 3))
        corpora = {
            name: Splits(some(90), *(some(20) if dice.random() < 0.5 else None for _ in "vt"))
            for name in ["target", "source"][: dice.randint(1, 2)]
        }
        try:
            assigned, seen = assign(
                parents[0][0].merged(parents[1][0]), corpora, dice.random() < 0.5
            )
        except UserError:
            continue
        extra = seen.having(some(90), Use.NEW, Use.TRAINED)  # a teacher's input, or extracts
        training = set(extra.tolist()).union(*(each.train.tolist() for each in assigned.values()))
        validating = set().union(*(each.validation.tolist() for each in assigned.values()))
        assert all(each.train.size and each.validation.size for each in assigned.values())
        assert not training & (validating | (held - trained))
        assert not validating & trained

        choosing = set(dice.sample(sorted(validating), 1))
        trained, validated = trained | training, validated | choosing
        seen = seen.marking(hashes(training), Use.TRAINED).marking(hashes(choosing), Use.VALIDATED)
        testable = seen.having(hashes(articles), Use.NEW, Use.SET_ASIDE, Use.RESERVED)
        assert set(testable.tolist()) == set(articles) - trained - validated
        reserved = set(seen.having(hashes(articles), Use.RESERVED).tolist())
        models.append((seen, trained, validated, held | validating | reserved))
        ended += 1
    assert ended > 10


def run_corpora(target, known=None, **options):
    given = {"init_from": "any", "target": target, **options}
    return RunCorpora(TrainConfig.from_options(given), known)


def test_held_out_rows_depend_on_the_article_alone(tmp_path):
    rows = support.stories(100)

    def splits(order):
        corpora = run_corpora(support.write_rows(tmp_path / "a.jsonl", order), report_split="test")
        test = corpora.seen.having(corpora.splits["target"].train, Use.RESERVED)
        return [set(each.tolist()) for each in (*corpora.assigned["target"][:2], test)]

    found = splits(rows)
    assert [*map(len, found), len(set().union(*found))] == [60, 20, 20, 100]
    assert splits(rows[::-1]) == found


def test_validation_rows_that_are_training_rows_and_error_cells_are_left_out(caplog):
    corpora = run_corpora(support.ROOT / "tests" / "cases" / "val_in_train")
    corpora.report()
    train, validation = list(corpora.training_rows("target")), corpora.validation_rows("target")
    assert validation and not set(hashes_of(train)) & set(hashes_of(validation))
    assert all("CALLED" in row.summary for row in train + validation)
    assert "left out 10 of 10 validation rows" in caplog.text and "train rows with" in caplog.text


def test_with_no_row_that_the_starting_model_has_not_learned_it_is_refused(tmp_path):
    path = support.write_rows(tmp_path / "a.jsonl", support.stories(20))
    known = Seen().marking(run_corpora(path).splits["target"].train, Use.TRAINED)
    with pytest.raises(UserError, match="no row to validate on"):
        run_corpora(path, known)
