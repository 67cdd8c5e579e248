"""The ways in which real endpoints refuse, fail, reason and shorten, played by the stand-in."""

import time

import pytest

from tests import support
from tests.chat import stand_in
from tests.chat.stand_in import completion, failure, fenced, usual
from tfsumm import api
from tfsumm.chat import replies
from tfsumm.data.rows import Row
from tfsumm.training.setup.teacher import ModelTeacher, PseudoLabelledRows

DOCUMENT = "Ann said sorry. She cannot help with this, or provide the figures until Friday."
REFUSALS = {
    "gemini": (200, {"choices": [{"index": 0, "finish_reason": "content_filter: PROHIBITED"}]}),
    "gemini_list": (400, [{"error": {"message": "Blocked for PROHIBITED_CONTENT"}}]),
    "openrouter_200": (200, {"error": {"code": 403, "message": "Your input was flagged"}}),
    "openrouter_403": failure(403, "This model requires moderation. Your input was flagged"),
    "openai": (400, {"error": {"code": "invalid_prompt", "message": "Invalid prompt"}}),
    "error": completion("Ann said", "error"),
    "abort": completion("Ann said", "abort"),
    "apology": completion("I apologize, but I cannot summarize this."),
    "german": completion("Es tut mir leid, dabei kann ich nicht helfen."),
}


@pytest.fixture
def server():
    with stand_in.running() as running:
        yield running


def summaries(server, *articles, **options):
    return api.load(server.name, **options).summarize(list(articles))


@pytest.mark.parametrize("kind", REFUSALS)
def test_one_refused_document_marks_its_row_and_the_job_goes_on(server, kind):
    server.answer = lambda body: REFUSALS[kind] if fenced(body) == DOCUMENT else usual(body)
    refused, fine = summaries(server, DOCUMENT, "A fox ran. It hid in the wood.")
    assert (refused.text, refused.cut, fine.text) == ("", True, "It hid in the wood.")


def test_an_error_with_no_known_cause_is_the_documents_only_if_the_server_answers_others(server):
    def answer(body):
        return failure(400, "code 1301") if "fox" in str(body) else completion("The owl slept.")

    server.answer = answer
    assert [s.text for s in summaries(server, "The owl slept.", "A fox.")] == ["The owl slept.", ""]
    server.bodies.clear()
    server.answer = lambda body: failure(403, "Key limit") if server.bodies[1:] else usual(body)
    with pytest.raises(api.UserError, match="TFSUMM_CHAT_KEY"):
        summaries(server, "The owl slept.", "A fox.")


@pytest.mark.parametrize(
    ("answer", "document", "expected"),
    [
        ("I cannot provide the figures until Friday.", DOCUMENT, True),
        ("I'm sorry, but I can't help with that request.", DOCUMENT, False),
        ("Noncontributory.", DOCUMENT, True),
        ("Die Zahlen kommen laut Ann am Freitag.", DOCUMENT, True),
        ("港口的围墙被风暴冲毁。", "周一的风暴冲毁了港口围墙，修复需要一年。", True),
        ("抱歉，我无法总结这个内容。", "周一的风暴冲毁了港口围墙，修复需要一年。", False),
    ],
)
def test_a_summary_draws_on_its_document_and_an_excuse_does_not(answer, document, expected):
    assert replies.draws_on(answer, document) == expected


@pytest.mark.parametrize(
    "starved",
    [
        completion("", "length", reasoning="Hm, let me"),
        completion("<think>Hm, let me", "length"),
        completion("Hm, let me", "length"),
        failure(400, "Could not finish because max_tokens or model output limit was reached"),
    ],
)
def test_reasoning_that_uses_up_the_budget_gets_a_larger_one_once(server, starved):
    def answer(body):
        text = usual(body)[1]["choices"][0]["message"]["content"]
        return starved if body["max_tokens"] < 4000 else completion(f"Hm.\n</think>\n{text}")

    server.answer = answer
    written = summaries(server, "A. The fox hid.", "B. The owl slept.")
    assert [(s.text, s.cut) for s in written] == [
        ("The fox hid.", False),
        ("The owl slept.", False),
    ]
    assert len(server.bodies) == 3
    assert api.check(["The fox hid."], ["The fox hid."], server.name)[0].support == 1


def test_a_users_limit_holds_and_one_that_is_too_large_is_no_long_document(server):
    server.answer = lambda _: completion("Ann said", "length")
    assert summaries(server, DOCUMENT, max_dec_steps=2)[0].cut and len(server.bodies) == 1
    server.answer = lambda _: failure(400, "max_tokens is too large: 9000. At most 4096 tokens")
    with pytest.raises(api.UserError, match="--max_dec_steps"):
        summaries(server, DOCUMENT, max_dec_steps=9000)


@pytest.mark.parametrize(
    ("sentence", "characters_a_token"),
    [("The fox ran. ", 4), ("Лиса убежала в лес. ", 3), ("狐狸跑进了森林。", 1.4)],
)
def test_a_shortened_prompt_is_found_in_any_script(server, sentence, characters_a_token):
    def answer(body):
        tokens = int(sum(len(m["content"]) for m in body["messages"]) / characters_a_token)
        return completion(sentence, prompt_tokens=tokens if tokens <= 4096 else 2050)

    server.answer = answer
    a_token = characters_a_token / len(sentence)
    whole, long = summaries(server, *(sentence * int(n * a_token) for n in (3000, 4400)))
    assert (whole.cut, whole.read_share, long.cut) == (False, 1, True) and long.read_share < 1


@pytest.mark.parametrize("tokens", [511, 512, 2048])
def test_a_whole_prompt_may_have_a_round_number_of_tokens(server, tokens):
    server.answer = lambda body: completion(
        "It hid.", prompt_tokens=tokens + str(body).count(" ok")
    )
    assert not summaries(server, "The fox ran. " * (tokens // 3) + "It hid.")[0].cut


def test_a_quota_with_no_retry_after_is_waited_for_past_a_minute(server, monkeypatch):
    waited = []
    monkeypatch.setattr(time, "sleep", waited.append)
    server.answer = lambda body: failure(429, "Quota exceeded") if sum(waited) < 65 else usual(body)
    assert summaries(server, "A. It hid.")[0].text == "It hid."


def test_a_resumed_job_asks_again_for_what_failed_and_refuses_another_server(server, tmp_path):
    rows = [{"article": f"Row {n:02}. It hid {n} times."} for n in range(10, 30)]
    given = {
        "input": support.write_rows(tmp_path / "a.jsonl", rows),
        "output": tmp_path / "b.jsonl",
    }

    def answer(body):
        by_row = {"10": failure(400, "exceeds the context size"), "29": failure(402, "no credit")}
        return by_row.get(fenced(body)[4:6]) or usual(body)

    server.answer = answer
    support.run_here("summarize", status=2, model=server.name, **given)
    with stand_in.running() as other:
        done = support.run_here("summarize", status=2, model=other.name, **given)
        assert "address has changed" in done.stderr and not other.bodies
    server.answer, server.bodies[:] = usual, []
    support.run_here("summarize", model=server.name, **given)
    assert all(row["summary"] for row in support.json_lines(given["output"].read_text()))
    assert {rows[0]["article"], rows[-1]["article"]} <= set(server.documents) and len(
        server.bodies
    ) <= 5


def test_a_teacher_is_asked_again_for_what_failed_and_only_at_its_own_address(server, tmp_path):
    rows = [Row(n, f"Row {n}. it hid in the wood.", prompt="") for n in range(2)]

    def taught(name):
        return list(
            PseudoLabelledRows(ModelTeacher.chat(name, [], 0, "none"), lambda: rows, tmp_path)
        )

    server.answer = lambda body: failure(413, "") if "Row 1" in fenced(body) else usual(body)
    assert len(taught(server.name)) == 1
    with stand_in.running() as other, pytest.raises(api.UserError, match="another address"):
        taught(other.name)
    server.answer = usual
    assert len(taught(server.name)) == 2 and len(server.bodies) == 3


def test_a_scored_row_is_no_example_in_other_quote_marks_and_examples_are_counted(
    server, tmp_path, caplog
):
    row = {"article": "Ann said “it’s late”. She left.", "summary": "THE REFERENCE"}
    pairs = [
        {**row, "article": 'Ann said "it\'s late". She left.'},
        {"article": "B.", "summary": "C."},
    ]
    data, examples = (support.write_rows(tmp_path / f"{len(x)}.jsonl", x) for x in ([row], pairs))
    api.evaluate(data, model=server.name, examples=examples)
    assert "THE REFERENCE" not in str(server.bodies)
    assert "Sent 1 documents and 1 examples" in caplog.text
