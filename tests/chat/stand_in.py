"""A chat endpoint on loopback, which plays the ways in which real servers differ."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content, finish_reason="stop", prompt_tokens=0, **message):
    choice = {"index": 0, "finish_reason": finish_reason}
    choice["message"] = {"role": "assistant", "content": content, **message}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": prompt_tokens}}


def failure(status, message, **headers):
    return status, {"error": {"message": message}}, headers


def fenced(body, name="document"):
    """What the last message has in that fence."""
    found = re.search(rf"(?s)<({name}-\w+)>\n(.*)\n</\1>", body["messages"][-1]["content"])
    return found[2] if found else ""


def usual(body):
    """It summarizes with a document's last sentence, and supports what its document has."""
    document = fenced(body)
    if sentences := fenced(body, "sentences"):
        lines = (line.split(". ", 1) for line in sentences.split("\n"))
        said = (f"{n}: {'yes' if text[:-1] in document else 'no'}" for n, text in lines)
        return completion("\n".join(said))
    return completion(document.split(". ")[-1])


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.bodies, self.headers = usual, [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.name = f"chat:tiny:1b@{self.url}"

    @property
    def documents(self):
        return list(map(fenced, self.bodies))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.bodies.append(body)
        self.server.headers.append(dict(self.headers))
        status, answer, *headers = self.server.answer(body)
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **dict(*headers)}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def running():
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
