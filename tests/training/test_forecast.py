"""The time left that a run announces, against a clock that the test keeps."""

import logging
import re

import numpy as np
import pytest

from tfsumm.training.progress.forecast import Forecast


@pytest.mark.parametrize("seed", range(1, 6))
def test_it_holds_where_a_few_batches_take_most_of_the_time(seed, setup, caplog):
    options = {"transfer_steps": 200, "seed": seed, "eta_start": 0, "eta_end": 0}
    phase = setup(**options)[1]["transfer"]
    seconds = np.zeros(phase.steps)
    for order in (task.order for task in phase.tasks):
        lengths = np.random.default_rng(seed).lognormal(5, 1, len(order.article_lengths))
        order.article_lengths = lengths.astype(int) + 1
        for step, examples in enumerate(order.examples_in(range(phase.steps))):
            seconds[step] += max(order.article_lengths[examples]) / 100 * len(examples)

    forecast = Forecast([phase])
    forecast.note_validation(0.001)
    with caplog.at_level(logging.INFO, "tfsumm"):
        for step, took in enumerate(seconds, 1):
            forecast.note_step(phase, step, took)
    ((number, unit),) = re.findall(r"About ([\d.]+) (minute|hour)s? left", caplog.text)
    foretold = float(number) * {"minute": 60, "hour": 3600}[unit]
    assert foretold == pytest.approx(0.95 * seconds.sum(), rel=0.1)


def test_steps_that_compile_do_not_inflate_it(setup, caplog):
    phase = setup(pretrain_steps=900)[1]["pretrain"]
    seconds = [20, 4, 4, 4, 4, 4] + [0.3] * 894
    forecast = Forecast([phase])
    with caplog.at_level(logging.INFO, "tfsumm"):
        for step, took in enumerate(seconds, 1):
            forecast.note_step(phase, step, took)
            if spoken := re.findall(r"About (\d+) minutes", caplog.text):
                break
    assert step < 90 and 0.5 < 60 * int(spoken[0]) / sum(seconds[step:]) < 2


@pytest.mark.parametrize(("steps", "by"), [(1, 1), (4, 2), (12, 2)])
def test_a_short_run_hears_it_early(steps, by, setup, caplog):
    phase = setup(transfer_steps=steps)[1]["transfer"]
    forecast = Forecast([phase])
    for step in range(1, by + 1):
        forecast.note_step(phase, step, 60.0)
    assert caplog.text.count("left, the export included") == 1
