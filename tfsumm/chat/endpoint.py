"""Asking one model at one address, whichever of the servers that speak OpenAI's protocol it is."""

import contextlib
import hashlib
import json
import os
import re
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from tfsumm.data.journal import Journal
from tfsumm.errors import ServerError, UserError
from tfsumm.options import chat

KEY_VARIABLE = "TFSUMM_CHAT_KEY"
CHARACTERS_A_TOKEN = 4
_AT_ONCE, _RETRIES, _TIMEOUT_SECONDS = 4, 5, 600
_THINKING_SCALE = 8  # the models that want `max_completion_tokens` count their thoughts in it
_TOO_LONG = r"(?i)context|too long|too large|too many tokens|maximum.{0,30}(length|tokens)"
_FILTERED = r"(?i)content.{0,12}(filter|policy)"
_REFUSAL = re.compile(
    r"(?i)\W*(?:(?:I['’]m |I am )?sorry\W+(?:but )?)?"
    r"I(?: can['’]?t| cannot| won['’]t|(?:['’]m| am) (?:unable|not able) to)"
    r" (?:help|assist|comply|provide|summari[sz]e|fulfil+|do that)"
)
_SMALLEST_CONTEXT = 256  # tokens; a lower count is of what the server had not cached

Messages = list[dict[str, str]]


class Answer(NamedTuple):
    text: str
    fault: str = ""  # or `refused`, `empty`, `cut`, `too long` or `shortened`
    read_share: float = 1.0


class Question(NamedTuple):
    messages: Messages
    most_tokens: int
    document: int  # a hash, by which the documents that were sent are counted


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
        self._lock, self._has_answered = threading.Lock(), False
        self._journal: Journal | None = None
        self._kept: dict[str, Answer] = {}
        self.documents: set[int] = set()  # those that were sent
        self.tokens = 0
        self.faults: list[str] = []

    @property
    def host(self) -> str:
        return self._address.host

    @contextlib.contextmanager
    def keeping(self, journal: Journal, kept: dict[str, Answer]) -> Iterator[None]:
        """Within it, each answer is written down as it comes, and none in `kept` is asked for."""
        self._journal, self._kept = journal, kept
        try:
            yield
        finally:
            self._journal, self._kept = None, {}

    def answers(self, questions: Sequence[Question]) -> list[Answer]:
        """The first goes alone, so that a wrong key or model costs one request."""
        found: list[Answer] = []
        while not self._has_answered and len(found) < len(questions):
            found.append(self._answer(questions[len(found)]))
        threads = ThreadPoolExecutor(_AT_ONCE)
        try:
            return [*found, *threads.map(self._answer, questions[len(found) :])]
        finally:
            threads.shutdown(cancel_futures=True)  # those under way are paid for, so they end

    def _answer(self, question: Question) -> Answer:
        key = hashlib.sha256(json.dumps([self.name, *question[:2]]).encode()).hexdigest()
        if not (answer := self._kept.get(key)):
            answer, tokens = self._asked(question)
            with self._lock:
                self._has_answered = True
                self.documents.add(question.document)
                self.tokens += tokens
                if self._journal:
                    self._journal.append([key, *answer])
        with self._lock:
            self.faults += [answer.fault] * bool(answer.fault)
        return answer

    def _asked(self, question: Question) -> tuple[Answer, int]:
        """Also gives the tokens that were sent."""
        field, sets_temperature = self._length_field, self._sets_temperature
        scale = 1 if field == "max_tokens" else _THINKING_SCALE
        settings: dict[str, Any] = {
            field: scale * question.most_tokens,
            "messages": question.messages,
        }
        settings |= {"temperature": 0} if sets_temperature else {}  # Ollama's default is 1
        sent = "\n".join(each["content"] for each in question.messages)
        estimate = len(sent) // CHARACTERS_A_TOKEN
        try:
            response = self._client.chat.completions.create(model=self._address.model, **settings)
            return _read(response, sent), getattr(response.usage, "prompt_tokens", 0) or estimate
        except self._openai.APIStatusError as error:
            status, cause = error.status_code, error.message
            if status in (400, 422) and field == "max_tokens" and _wants_new_field(cause):
                self._length_field = "max_completion_tokens"
            elif status in (400, 422) and sets_temperature and "temperature" in cause:
                self._sets_temperature = False
            elif status == 413 or (status in (400, 422) and re.search(_TOO_LONG, cause)):
                return Answer("", "too long", 0.0), estimate
            elif status == 400 and re.search(_FILTERED, cause):
                return Answer("", "refused"), estimate
            else:
                raise self._failure(status, cause) from None
            return self._asked(question)
        except self._openai.APIError as error:
            raise self._failure(0, f"{error.message} {error.__cause__ or ''}") from None
        except (AttributeError, IndexError, TypeError, ValueError):
            raise self._failure(404, "its answer is no chat completion") from None

    def _sign(self, request: Any) -> None:
        """The package adds headers from OPENAI_ variables, which are meant for another host."""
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
        cause = (cause.replace(self._key, "[key]") if self._key else cause)[:300]
        if status == 404:
            return UserError(
                f"{where}: check the model's name, and that the URL ends as /v1: {cause}"
            )
        return ServerError("UNAVAILABLE", f"{where} failed: {cause}")


def _wants_new_field(cause: str) -> bool:
    return "max_completion_tokens" in cause and bool(
        re.search(r"(?i)unsupported|not supported", cause)
    )


def _read(response: Any, sent: str) -> Answer:
    choice = response.choices[0]
    text = re.sub(r"(?s)^\s*<think>.*?(?:</think>|$)", "", choice.message.content or "").strip()
    text = text.encode(errors="replace").decode()  # JSON can spell half a surrogate pair
    if choice.message.refusal or choice.finish_reason == "content_filter" or _REFUSAL.match(text):
        return Answer("", "refused")
    read, estimate = (
        getattr(response.usage, "prompt_tokens", 0) or 0,
        len(sent) / CHARACTERS_A_TOKEN,
    )
    # Ollama drops what passes its context and says nothing. No tokenizer has fewer tokens than
    # words, and a context is a power of two.
    fills_a_context = any((read + spare).bit_count() == 1 for spare in (0, 1)) and read < estimate
    if read >= _SMALLEST_CONTEXT and (read < len(sent.split()) or fills_a_context):
        return Answer(text, "shortened", min(read / estimate, 0.99))
    if choice.finish_reason == "length":
        return Answer(text, "cut")
    return Answer(text, "" if text else "empty")
