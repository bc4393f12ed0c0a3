"""Ask an OpenAI-compatible server."""

import asyncio
import hashlib
import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import openai

from vllm_hangul_bias.tools.evaluate.apis import PATHS, read_reply, shortest_body
from vllm_hangul_bias.tools.evaluate.backend import GREETING, Keep
from vllm_hangul_bias.tools.evaluate.plan import Arm, Batch, Question
from vllm_hangul_bias.tools.evaluate.replies import Failure, Reply
from vllm_hangul_bias.tools.readers.request_apis import Api

# The plugin answers 400 to this, so a server that accepts it reads no policy.
_INVALID_POLICY = "no_such_preset"
_PROBE_TOOLS = [{"type": "function", "function": {"name": "greet", "parameters": {}}}]
# A server can send anything, and these are the ways in which reading it fails.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
_TOO_SLOW = "No whole response within --timeout"
_MOST_BYTES = 64_000_000
_REFUSED = (400, 413, 422)
_FORBIDDEN = (401, 403, 404)
_LEAST_FAILURES_TO_STOP = 10
_LONGEST_ERROR = 400
_SHORTEST_REAL_KEY = 8


@dataclass(frozen=True)
class _RequestFailure(Failure):
    status: int | None


class _BoundedClient(openai.DefaultAsyncHttpxClient):
    """Bounds a whole response. The library's own timeout starts again with each byte."""

    async def send(self, request: Any, **options: Any) -> Any:
        seconds = self.timeout.read or 0
        deadline = asyncio.get_running_loop().time() + seconds
        # Silence meets the library's timeout first. This one is for headers that drip.
        async with asyncio.timeout(2 * seconds):
            options["stream"] = True
            response = await super().send(request, **options)
        content = bytearray()
        try:
            async with aclosing(response), asyncio.timeout_at(deadline):
                async for piece in response.aiter_bytes():
                    content += piece
                    if len(content) > _MOST_BYTES:
                        raise ValueError(f"it is over the limit of {_MOST_BYTES:,} bytes")
        except TimeoutError:
            # The library retries this status, as it does its own timeouts.
            return type(response)(408, json={"message": _TOO_SLOW}, request=request)
        # The content has been unpacked already.
        response.headers.pop("content-encoding", None)
        return type(response)(
            response.status_code, headers=response.headers, content=bytes(content), request=request
        )


@dataclass
class ServerBackend:
    base_url: str
    api_key: str = field(repr=False)
    model: str | None
    extra_body: dict[str, Any]
    concurrency: int
    timeout: float
    retries: int

    def __post_init__(self) -> None:
        url = urlsplit(self.base_url)
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ValueError("--base-url must look like http://localhost:8000/v1.")
        # Otherwise the HTTP library would quote the key in its error.
        if not (self.api_key.isascii() and self.api_key.isprintable()):
            raise ValueError("The API key holds a character that an HTTP header cannot.")
        self._host = url.hostname + (f":{url.port}" if url.port else "")
        # A gateway tells servers apart by the path, which may also hold a secret.
        self._path_hash = hashlib.sha256(url.path.rstrip("/").encode()).hexdigest()[:12]
        self.model = self.model or asyncio.run(self._only_model())

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "server": self._host,
            "path_hash": self._path_hash,
            "extra_body": json.loads(json.dumps(self.extra_body), object_hook=self._masked),
        }

    def refusals(self, questions: Sequence[Question]) -> dict[Question, str]:
        """vLLM refuses to choose a tool unless it was started with a parser for calls."""
        choosing = [
            question
            for question in questions
            if question.request.api == "chat"
            and question.body.get("tools")
            and question.body.get("tool_choice") in (None, "auto")
        ]
        reason = asyncio.run(self._refusal_of_tools()) if choosing else None
        return dict.fromkeys(choosing, reason) if reason else {}

    def verify(self, arms: Sequence[Arm], questions: Sequence[Question]) -> None:
        for api in dict.fromkeys(question.request.api for question in questions):
            asyncio.run(self._verify(arms, api))

    def ask(self, arm: Arm, batches: Sequence[Batch], keep: Keep) -> None:
        asyncio.run(self._ask(arm, (question for batch in batches for question in batch), keep))

    def _client(self) -> openai.AsyncOpenAI:
        return openai.AsyncOpenAI(
            base_url=self.base_url,
            api_key=self.api_key or "none",
            timeout=self.timeout,
            max_retries=self.retries,
            http_client=_BoundedClient(timeout=self.timeout),
        )

    async def _only_model(self) -> str:
        async with self._client() as client:
            try:
                listing = await client.models.with_raw_response.list()
                names = [str(model["id"]) for model in json.loads(listing.content)["data"]]
            except (openai.APIError, TimeoutError, *_MALFORMED) as error:
                raise self._unusable(self._failure(error)) from None
        if len(names) != 1:
            raise ValueError(f"Name the model. {self._host} has: {', '.join(names)}.")
        return names[0]

    async def _refusal_of_tools(self) -> str | None:
        body = shortest_body("chat", GREETING)
        async with self._client() as client:
            outcome = await self._request(client, "off", "chat", body | {"tools": _PROBE_TOOLS})
            if isinstance(outcome, Reply) or outcome.status not in _REFUSED:
                return None
            # If the same request fails with no tools, `verify` reports the real cause.
            is_due_to_tools = isinstance(await self._request(client, "off", "chat", body), Reply)
        return f"The server refuses tools. {outcome.error}" if is_due_to_tools else None

    async def _verify(self, arms: Sequence[Arm], api: Api) -> None:
        probe = shortest_body(api, GREETING)
        async with self._client() as client:
            for arm in arms:
                outcome = await self._request(client, arm.sent, api, probe)
                if isinstance(outcome, _RequestFailure):
                    raise self._unusable(outcome, f" with the policy {arm.spec!r}")
            if all(arm.policy.is_off for arm in arms):
                return
            outcome = await self._request(client, _INVALID_POLICY, api, probe)
        if isinstance(outcome, Reply):
            raise ValueError(
                f"{self._host} ignores the policy: it accepted one that does not exist. Install "
                "vllm-hangul-bias there and start it with --logits-processors hangul_bias, and let "
                "any gateway pass vllm_xargs on. To measure only the problem, use --policy off."
            )
        if outcome.status not in _REFUSED:
            raise self._unusable(outcome)

    async def _ask(self, arm: Arm, questions: Iterator[Question], keep: Keep) -> None:
        failures_in_a_row = 0
        last_straw = None

        async def work() -> None:
            nonlocal failures_in_a_row, last_straw
            # Requests in flight still finish and are kept once another worker has given up.
            while not last_straw and (question := next(questions, None)):
                outcome = await self._request(client, arm.sent, question.request.api, question.body)
                if isinstance(outcome, Reply):
                    keep(question, outcome)
                    failures_in_a_row = 0
                    continue
                keep(question, Failure(outcome.error))
                # A refusal is about one prompt, such as one that is too long.
                failures_in_a_row += outcome.status not in _REFUSED
                if failures_in_a_row >= max(_LEAST_FAILURES_TO_STOP, 2 * self.concurrency):
                    last_straw = outcome

        async with self._client() as client:
            await asyncio.gather(*(work() for _ in range(self.concurrency)))
        if last_straw:
            raise self._unusable(last_straw, " again and again")

    async def _request(
        self, client: openai.AsyncOpenAI, spec: str, api: Api, body: dict[str, Any]
    ) -> Reply | _RequestFailure:
        try:
            xargs = (body.get("vllm_xargs") or {}) | self.extra_body.get("vllm_xargs", {})
            own = {"model": self.model, "vllm_xargs": xargs | {"hangul_bias": spec}}
            sent = body | self.extra_body | own
            sent.pop("hangul_bias", None)
            start = time.perf_counter()
            response = await client.post(
                PATHS[api], body=sent, cast_to=openai.AsyncAPIResponse[bytes]
            )
            seconds = None if response.retries_taken else time.perf_counter() - start
            content = await response.read()
            return read_reply(api, content, seconds, is_stream=bool(sent.get("stream")))
        except (openai.APIError, TimeoutError, *_MALFORMED) as error:
            return self._failure(error)

    def _failure(self, error: Exception) -> _RequestFailure:
        status = None
        if isinstance(error, openai.APIStatusError):
            status, body = error.status_code, error.body
            text = f"HTTP {status}: {body.get('message', body) if isinstance(body, dict) else body}"
        elif isinstance(error.__cause__ or error, TimeoutError):
            text = _TOO_SLOW
        elif isinstance(error, openai.APIError):
            text = f"{error.message} {error.__cause__ or ''}".strip()
        else:
            text = f"Not a whole response ({type(error).__name__}: {error})"
        return _RequestFailure(self._without_key(text)[:_LONGEST_ERROR], status)

    def _without_key(self, text: str) -> str:
        """Servers echo a key that they refuse."""
        key = re.escape(self.api_key)
        # A stand-in such as "x" must not eat the letters of other words.
        pattern = key if len(self.api_key) >= _SHORTEST_REAL_KEY else rf"(?<!\w){key}(?!\w)"
        return re.sub(pattern, "[API key]", text) if key else text

    def _masked(self, fields: dict[str, Any]) -> dict[str, Any]:
        texts = {name: value for name, value in fields.items() if isinstance(value, str)}
        return fields | {name: self._without_key(text) for name, text in texts.items()}

    def _unusable(self, failure: _RequestFailure, how: str = "") -> ConnectionError:
        hint = " Check the API key, the model's name, and that --base-url ends in /v1."
        return ConnectionError(
            f"A request to {self._host} failed{how}. {failure.error.rstrip('.')}."
            + (hint if failure.status in _FORBIDDEN else "")
        )
