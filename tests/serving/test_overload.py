"""The server's scheduler, on a made-up clock, and its batcher with a model that only sleeps."""

import asyncio
import heapq
import math
import random
import time
from types import SimpleNamespace

import numpy as np
import pytest

from tfsumm.errors import ServerError
from tfsumm.serving.batching import Batcher
from tfsumm.serving.scheduling import Scheduler, Waiting
from tfsumm.serving.settings import ServeOptions


def seconds(rows):
    """About the small T5's."""
    return 0.3 + 0.14 * rows


def warm_scheduler():
    scheduler = Scheduler(32)
    for _ in range(5):
        scheduler.timings["a"].note(1, seconds(1))
    return scheduler


def test_under_overload_it_answers_in_time_what_it_takes_and_stays_busy():
    scheduler, dice, timeout = warm_scheduler(), random.Random(0), 4 * seconds(1)
    arrivals = sorted(dice.random() for _ in range(32))
    running, took, ends, promised, sizes, late = [], 0.0, math.inf, 0.0, [], 0
    while (now := min([ends, *arrivals[:1]])) < 200:
        if now == ends:
            scheduler.timings["a"].note(len(running), took)
            late += sum(now > waiting.deadline for waiting, _ in running)
            sizes.append(len(running))
            for _ in running:
                heapq.heappush(arrivals, now + 0.001)
            running, ends = [], math.inf
        else:
            heapq.heappop(arrivals)
            waiting = Waiting("a", [1], now + timeout)
            if scheduler.has_time_for(waiting, now, max(now, promised) if running else now):
                scheduler.queue.append(waiting)
            else:
                heapq.heappush(arrivals, now + 0.2)
        if scheduler.queue and not running:
            running = scheduler.next_batch(now)
            promised = now + scheduler.timings["a"].seconds(len(running))
            took = seconds(len(running)) * dice.uniform(0.85, 1.15)
            ends = now + took
    usual = np.mean(sizes)
    assert late < 0.01 * sum(sizes) and usual > 1.5
    assert sum(sizes) / 200 > 0.9 * usual / seconds(usual)


def test_a_small_request_behind_a_large_one_is_in_the_next_batch():
    scheduler, large, small = (
        warm_scheduler(),
        Waiting("a", [1] * 64, math.inf),
        Waiting("a", [1], math.inf),
    )
    scheduler.queue.append(large)
    assert len(scheduler.next_batch(0)) == 32
    scheduler.queue.append(small)
    assert (small, 0) in scheduler.next_batch(5) and scheduler.next_batch(10) == [(large, 63)]


def test_it_refuses_what_would_be_late_or_would_make_another_late():
    scheduler = warm_scheduler()
    assert not scheduler.has_time_for(Waiting("a", [1] * 64, 5), 0, 0)
    tight = Waiting("a", [1] * 4, 1.6)
    assert scheduler.has_time_for(tight, 0, 0)
    scheduler.queue.append(tight)
    assert not scheduler.has_time_for(Waiting("a", [1] * 4, 600), 0, 0)
    assert scheduler.next_batch(0) == [(tight, place) for place in range(4)]


def test_a_caller_who_left_costs_nothing_and_a_stop_answers_the_rest():
    decoded = []

    def run(_, inputs):
        decoded.extend(inputs["article"])
        time.sleep(0.05)
        return {"summary": inputs["article"]}

    async def scene():
        batcher, version = (
            Batcher(ServeOptions(enable_batching=False)),
            SimpleNamespace(serial=0, run=run, bytes_read=2000),
        )

        def ask(name, rows):
            return asyncio.create_task(
                batcher.submit(version, "", {"article": np.array([name] * rows, object)}, None)
            )

        running, leaving = asyncio.create_task(batcher.run()), ask(b"left", 1024)
        await asyncio.sleep(0.01)
        leaving.cancel()
        await asyncio.sleep(0)
        long, short = ask(b"long", 1000), ask(b"short", 2)
        assert (await short)["summary"].tolist() == [b"short"] * 2
        await batcher.drain(0)
        with pytest.raises(ServerError, match="stopping") as error:
            await long
        running.cancel()
        return error.value.code

    assert asyncio.run(scene()) == "UNAVAILABLE" and decoded.count(b"left") <= 3


def test_a_huge_article_holds_up_no_other_caller_and_spoils_no_estimate():
    def run(_, inputs):
        time.sleep(0.005 + sum(map(len, inputs["article"])) / 10**7)
        return {"summary": inputs["article"]}

    async def scene():
        batcher = Batcher(ServeOptions())
        version = SimpleNamespace(serial=0, run=run, bytes_read=2000)

        def ask(article, timeout):
            return batcher.submit(version, "", {"article": np.array([article], object)}, timeout)

        running, huge = map(asyncio.create_task, (batcher.run(), ask(b"x" * 9 * 10**6, None)))
        for _ in ("while it runs", "after it"):
            await asyncio.sleep(0.05)
            assert len(await asyncio.gather(*(ask(b"x" * 900, 0.6) for _ in range(24)))) == 24
            await huge
        running.cancel()

    asyncio.run(scene())
