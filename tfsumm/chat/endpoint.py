"""Sends requests to one chat model, on any server that speaks OpenAI's protocol."""

import contextlib
import hashlib
import json
import os
import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from tfsumm.chat import replies
from tfsumm.chat.replies import Answer, Rejection, Reply
from tfsumm.data.journal import Journal
from tfsumm.errors import ServerError, UserError
from tfsumm.options import chat

KEY_VARIABLE = "TFSUMM_CHAT_KEY"
CHARACTERS_A_TOKEN = 4
_CONCURRENT_REQUESTS, _RETRIES, _TIMEOUT_SECONDS = 4, 5, 600
_QUOTA_RETRIES = 18  # these take about two minutes, and most quotas are by the minute
_REASONING_TOKENS = 8192  # added to the budget of a model that has been seen to reason
# Ollama cuts a prompt to its context, or to half of that, and says nothing. So a count of tokens
# is suspect if it is about a power of two, or is far too low for the text.
_SMALLEST_CUT, _MOST_CHARACTERS_A_TOKEN = 1000, 6
_PADDING_WORDS = 40
_HARMLESS = [{"role": "user", "content": "Say hello."}]

Messages = list[dict[str, str]]


class Question(NamedTuple):
    messages: Messages
    most_tokens: int
    document: int  # a hash, by which the documents that were sent are counted
    examples: tuple[int, ...] = ()  # the same, for the examples that are shown with it
    sources: str | None = None  # if given, the answer must draw on these
    is_limit: bool = False  # the user set `most_tokens`, so only reasoning may pass it


class Endpoint:
    def __init__(self, name: str) -> None:
        self.name, self._address = chat.without_address(name), chat.parsed(name)
        try:
            import openai
        except ImportError:
            raise UserError(
                f'{self.name} needs the openai package: pip install ".[chat]"'
            ) from None
        self._openai, self._key = openai, os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(f"{KEY_VARIABLE} has a character that no key has")
        # A proxy would read what is sent by http, and it only tunnels https.
        is_encrypted = self._address.url.lower().startswith("https")
        http = openai.DefaultHttpxClient(
            follow_redirects=False, trust_env=is_encrypted, event_hooks={"request": [self._sign]}
        )
        self._client = openai.OpenAI(
            api_key="none",
            base_url=self._address.url,
            max_retries=_RETRIES,
            timeout=_TIMEOUT_SECONDS,
            http_client=http,
        )
        self._length_field, self._sets_temperature = "max_tokens", True
        self._reasoning_tokens = 0
        self._lock, self._has_answered = threading.Lock(), False
        self._journal: Journal | None = None
        self._kept: dict[str, Answer] = {}
        self.documents: set[int] = set()  # those that were sent, whatever came of it
        self.examples: set[int] = set()
        self.tokens = 0
        self.faults: list[str] = []

    @property
    def host(self) -> str:
        return self._address.host

    @property
    def address_digest(self) -> str:
        """Returns a hash that tells two servers apart, for files that must not hold an address."""
        return hashlib.sha256(self._address.url.rstrip("/").encode()).hexdigest()[:16]

    @contextlib.contextmanager
    def keeping(self, journal: Journal, kept: dict[str, Answer]) -> Iterator[None]:
        """Caches each complete answer in `journal` as it arrives, so that it is never requested
        again.
        """
        self._journal, self._kept = journal, kept
        try:
            yield
        finally:
            self._journal, self._kept = None, {}

    def answers(self, questions: Sequence[Question]) -> list[Answer]:
        """Asks all the questions.

        The first is sent alone, so that a wrong key or model costs one request.
        """
        answers_so_far: list[Answer] = []
        while not self._has_answered and len(answers_so_far) < len(questions):
            answers_so_far.append(self._answer(questions[len(answers_so_far)]))
        threads = ThreadPoolExecutor(_CONCURRENT_REQUESTS)
        try:
            return [*answers_so_far, *threads.map(self._answer, questions[len(answers_so_far) :])]
        finally:
            threads.shutdown(cancel_futures=True)  # those under way are paid for, so they end

    def _answer(self, question: Question) -> Answer:
        identity = [self.name, self.address_digest, *question[:2]]
        key = hashlib.sha256(json.dumps(identity).encode()).hexdigest()
        if answer := self._kept.get(key):
            return answer
        with self._lock:
            self.documents.add(question.document)
            self.examples.update(question.examples)
        answer = self._asked(question)
        with self._lock:
            self._has_answered = True
            if answer.fault:  # it is asked again another time, as the server may have been mended
                self.faults.append(answer.fault)
            elif self._journal:
                self._journal.append([key, *answer])
        return answer

    def _asked(self, question: Question) -> Answer:
        messages, spare = question.messages, self._reasoning_tokens
        reply = self._reply(messages, question.most_tokens + spare)
        is_reasoning = reply.has_reasoning or not reply.answer.text
        if reply.answer.fault == "cut" and not spare and (is_reasoning or not question.is_limit):
            longer = self._reply(messages, question.most_tokens + _REASONING_TOKENS, is_retry=True)
            if longer.answer.fault in ("", "cut"):
                reply, self._reasoning_tokens = longer, _REASONING_TOKENS * longer.has_reasoning
        answer, sources = reply.answer, question.sources
        if not answer.fault and sources is not None and not replies.draws_on(answer.text, sources):
            return Answer("", "unrelated")
        if answer.text and (share := self._read_share(messages, reply.prompt_tokens)) < 1:
            return Answer(answer.text, "shortened", share)
        return answer

    def _reply(self, messages: Messages, budget: int, is_retry: bool = False) -> Reply:
        """Sends one request.

        An error that the document caused marks its row, and any other ends the job.
        """
        try:
            return self._request(messages, budget)
        except Rejection as error:
            if error.cause == "budget" and not is_retry:
                message = f"{self.name} cannot write {budget} tokens; give a lower --max_dec_steps"
                raise UserError(message) from None
            if error.cause:
                return Reply(Answer("", error.cause, float(error.cause != "too long")))
            may_be_its_own = error.status in (400, 403, 422) or error.status >= 500
            if self._has_answered and may_be_its_own and self._tokens_read(_HARMLESS) is not None:
                return Reply(Answer("", "failed"))
            raise self._failure(error.status, error.text) from None

    def _read_share(self, messages: Messages, read: int) -> float:
        """Tests a suspect count with a longer prompt, which must have more tokens."""
        length = replies.weighted_length("".join(message["content"] for message in messages))
        is_round = any((read + near).bit_count() == 1 for near in range(-4, 5))
        if read < _SMALLEST_CUT or not (is_round or length > _MOST_CHARACTERS_A_TOKEN * read):
            return 1.0
        padded = messages[-1] | {"content": messages[-1]["content"] + " ok" * _PADDING_WORDS}
        again = self._tokens_read([*messages[:-1], padded])
        if not again or again >= read + _PADDING_WORDS // 2:
            return 1.0
        return min(CHARACTERS_A_TOKEN * read / length, 0.99)

    def _tokens_read(self, messages: Messages) -> int | None:
        """Asks for the shortest of answers, and returns None if the server refuses."""
        try:
            return self._request(messages, 16).prompt_tokens
        except Rejection as error:
            return 0 if error.cause == "cut" else None

    def _request(self, messages: Messages, budget: int, retries: int = _RETRIES) -> Reply:
        field, sets_temperature = self._length_field, self._sets_temperature
        settings: dict[str, Any] = {field: budget, "messages": messages}
        settings |= {"temperature": 0} if sets_temperature else {}  # Ollama's default is 1
        completions = self._client.with_options(max_retries=retries).chat.completions
        tokens = sum(len(message["content"]) for message in messages) // CHARACTERS_A_TOKEN
        try:
            reply = replies.read(completions.create(model=self._address.model, **settings))
            tokens = reply.prompt_tokens or tokens
            return reply
        except self._openai.APIStatusError as error:
            status, text = error.status_code, error.response.text
        except self._openai.APIError as error:
            raise self._failure(0, f"{error.message} {error.__cause__ or ''}") from None
        except (AttributeError, IndexError, TypeError, ValueError):
            raise self._failure(404, "its answer is no chat completion") from None
        finally:
            with self._lock:
                self.tokens += tokens
        if status in (400, 422) and field == "max_tokens" and _wants_new_field(text):
            self._length_field = "max_completion_tokens"
        elif status in (400, 422) and sets_temperature and "temperature" in text:
            self._sets_temperature = False
        elif status == 429 and retries == _RETRIES and "insufficient_quota" not in text:
            retries = _QUOTA_RETRIES
        else:
            raise Rejection(status, text)
        return self._request(messages, budget, retries)

    def _sign(self, request: Any) -> None:
        """Sets the key, and removes the headers that the package takes from OPENAI_ variables,
        which are meant for another host.
        """
        usual = ("host", "accept", "accept-encoding", "connection", "user-agent")
        for name in list(request.headers):
            if name.lower() not in usual and not name.lower().startswith("content-"):
                del request.headers[name]
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def _failure(self, status: int, cause: str) -> Exception:
        where = f"{self.name} at {self.host}"
        if status in (401, 403):  # the server's own words may quote the key
            state = "refused the key in" if self._key else "needs a key in"
            return UserError(f"{where} {state} {KEY_VARIABLE} ({status})")
        if 300 <= status < 400:
            return UserError(f"{where} redirects, and no document follows; give the final URL")
        cause = " ".join((cause.replace(self._key, "[key]") if self._key else cause).split())[:300]
        if status == 404:
            return UserError(
                f"{where}: check the model's name, and that the URL ends as /v1: {cause}"
            )
        return ServerError("UNAVAILABLE", f"{where} failed: {cause}")


def _wants_new_field(cause: str) -> bool:
    return "max_completion_tokens" in cause and bool(
        re.search(r"(?i)unsupported|not supported", cause)
    )
