"""A stand-in for a language model's server. It speaks OpenAI's chat completions over real HTTP."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content, finish_reason="stop", **message):
    message = {"role": "assistant", "content": content, **message}
    return 200, {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}, {}


def failure(status, message="", headers=None, **error):
    return status, {"error": {"message": message, **error}}, headers or {}


def text_of(request):
    return request["messages"][-1]["content"]


def topics_of(request):
    schema = request["response_format"]["json_schema"]["schema"]
    return schema["properties"]["topics"]["items"]["enum"]


class StandIn(ThreadingHTTPServer):
    """`answer` takes a request, and gives a list of topics, a `completion` or a `failure`."""

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.requests, self.keys = answer, [], set()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    @property
    def texts(self):
        return [text_of(it) for it in self.requests]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.keys.add(self.headers["Authorization"])
        reply = self.server.answer(request) if self.path == "/v1/chat/completions" else failure(404)
        if isinstance(reply, list):
            reply = completion(json.dumps({"topics": reply}))
        status, body, headers = reply
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def stand_in(answer):
    with StandIn(answer) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
