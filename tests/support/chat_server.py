"""A scripted OpenAI-compatible server on loopback."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from vllm_hangul_bias.policy.parser import parse_policy


def completion(text, finish_reason="stop"):
    message = {"role": "assistant", "content": text}
    return {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"completion_tokens": 7},
    }


class Request(BaseHTTPRequestHandler):
    """`server.script(request)` returns an answer's text, or None once it has replied itself."""

    def do_GET(self):
        self.reply(200, {"data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.policy = self.body["vllm_xargs"]["hangul_bias"]
        self.prompt = self.body["messages"][-1]["content"]
        try:
            if self.server.has_plugin:
                parse_policy(self.policy)
        except ValueError as error:
            return self.reply(400, {"error": {"message": str(error)}})
        if self.body["max_tokens"] == 1:
            text = self.server.probe_script(self)
        else:
            self.server.requests.append(self)
            text = self.server.script(self)
        if text is not None:
            self.reply(200, completion(text))

    def reply(self, status, body, *, missing_bytes=0, content_type="application/json"):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(data) + missing_bytes))
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(data)

    def hang(self):
        self.server.closing.wait()

    def log_message(self, *_):
        pass


class ChatServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Request)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.models, self.has_plugin, self.requests = ["tiny"], True, []
        self.script = self.probe_script = lambda request: "좋습니다."
        self.closing = threading.Event()


@contextlib.contextmanager
def chat_server():
    with ChatServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
