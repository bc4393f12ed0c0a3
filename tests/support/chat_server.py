"""A scripted OpenAI-compatible server on loopback."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from vllm_hangul_bias.policy.parser import parse_policy


def completion(text, finish_reason="stop", **fields):
    message = {"role": "assistant", "content": text, **fields}
    return {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"completion_tokens": 7},
    }


def tool_call(name, arguments):
    calls = [{"id": "1", "type": "function", "function": {"name": name, "arguments": arguments}}]
    return completion(None, "tool_calls", tool_calls=calls)


def response_at(path, text):
    """Return a finished answer, as the API at `path` spells it."""
    if path.endswith("/chat/completions"):
        return completion(text)
    if path.endswith("/completions"):
        return {"choices": [{"index": 0, "text": text, "finish_reason": "stop"}]}
    if path.endswith("/messages"):
        return {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
    message = {"role": "assistant", "content": [{"type": "output_text", "text": text}]}
    return {"status": "completed", "output": [{"type": "message", **message}]}


class Request(BaseHTTPRequestHandler):
    """`server.script(request)` returns a text, a whole response, or None if it has replied."""

    def do_GET(self):
        self.reply(200, {"data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.policy = self.body["vllm_xargs"]["hangul_bias"]
        self.prompt = self.body.get("messages", [{}])[-1].get("content")
        try:
            if self.server.has_plugin:
                parse_policy(self.policy)
        except ValueError as error:
            return self.reply(400, {"error": {"message": str(error)}})
        if 1 in (self.body.get("max_tokens"), self.body.get("max_output_tokens")):
            text = self.server.probe_script(self)
        else:
            self.server.requests.append(self)
            text = self.server.script(self)
        if text is not None:
            self.reply(200, text if isinstance(text, dict) else response_at(self.path, text))

    def reply(self, status, body, *, missing_bytes=0, content_type="application/json"):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(data) + missing_bytes))
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(data)

    def stream(self, *events):
        lines = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        self.reply(200, lines.encode(), content_type="text/event-stream")

    def drip(self, piece=b" ", pause=0.05):
        """Send a body that never ends."""
        with contextlib.suppress(ConnectionError):
            self.send_response(200)
            self.end_headers()
            while not self.server.closing.wait(pause):
                self.wfile.write(piece)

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
