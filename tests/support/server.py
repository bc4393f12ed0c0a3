"""A real `vllm serve` on the CPU, on loopback."""

import contextlib
import functools
import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import openai

from support.releases import RELEASE

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HARNESS = Path(__file__).parent / "cpu_vllm"
START_SECONDS = 600
# Earlier releases serve `/render` and `/inference` unasked.
SCALE_OUT = ("--enable-scale-out",) if RELEASE >= (0, 30) else ()


@dataclass
class Server:
    url: str
    log: Path

    @property
    def client(self):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key="none", max_retries=0)

    def get(self, path):
        with urllib.request.urlopen(self.url + path, timeout=60) as response:
            return response.read().decode()


@contextlib.contextmanager
def serve(*flags, **variables):
    """Start the server with these extra flags; raise with its log if it exits instead."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with socket.socket() as held, tempfile.NamedTemporaryFile(suffix=".log") as log:
        # Held, so that the other worker's tests are not given this port while vLLM starts.
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        server = Server(f"http://127.0.0.1:{port}", Path(log.name))
        process = subprocess.Popen(
            [HARNESS / "serve.sh", *flags],
            env={**os.environ, "MODEL": MODEL, "PORT": str(port), "PATH": path, **variables},
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            _wait_until_healthy(server, process)
            yield server
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _wait_until_healthy(server, process):
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            server.get("/health")
            return
        time.sleep(0.5)
    raise RuntimeError(f"The server did not start:\n{server.log.read_text()}")


@functools.cache
def _token_ids():
    from vllm_hangul_bias.tokenizer import load_vocabulary

    return {token: index for index, token in enumerate(load_vocabulary(MODEL).tokens)}


def token_id(data):
    return _token_ids()[data]


def lure(text):
    """A `logit_bias` that makes one token win, unless it is refused."""
    return {str(token_id(text.encode())): 100}


def post(server, path, body):
    request = urllib.request.Request(
        server.url + path, json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    try:
        with urllib.request.urlopen(request, timeout=300) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def complete(server, prompt, policy=None, **options):
    options = {"max_tokens": 4, "temperature": 0} | options
    body = {"hangul_bias": policy, "skip_special_tokens": False} | options.pop("extra_body", {})
    reply = server.client.completions.create(model=MODEL, prompt=prompt, extra_body=body, **options)
    return reply.choices[0].text


def counter(server, name):
    """The sum of the series on `/metrics` that start with `name`."""
    found = re.findall(rf"^{re.escape(name)}\S* (\S+)$", server.get("/metrics"), re.MULTILINE)
    return sum(map(float, found))


def settings(**given):
    return "--additional-config", json.dumps({"hangul_bias": given})


def events(stream):
    """The JSON objects of a stream's text."""
    return [json.loads(data) for data in re.findall(r"^data: (\{.*)$", stream, re.MULTILINE)]
