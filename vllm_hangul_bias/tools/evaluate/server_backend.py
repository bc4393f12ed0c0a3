"""Ask an OpenAI-compatible server."""

import asyncio
import json
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import openai

from vllm_hangul_bias.tools.evaluate.plan import Arm, Batch, Question
from vllm_hangul_bias.tools.evaluate.replies import GREETING, Failure, Keep, Reply
from vllm_hangul_bias.tools.readers.messages import text_of

# The plugin answers 400 to this, so a server that accepts it reads no policy.
_INVALID_POLICY = "no_such_preset"
_PROBE = Question(GREETING, sample=0, seed=0)
_FINISHED = ("stop", "length", "tool_calls", "function_call", "repetition")
_REFUSED = (400, 413, 422)
_FORBIDDEN = (401, 403, 404)
_LEAST_FAILURES_TO_STOP = 10
_LONGEST_ERROR = 400
_SHORTEST_REAL_KEY = 8


@dataclass(frozen=True)
class _RequestFailure(Failure):
    status: int | None


@dataclass
class ServerBackend:
    base_url: str
    api_key: str = field(repr=False)
    model: str | None
    max_tokens: int
    temperature: float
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
        self.model = self.model or asyncio.run(self._only_model())

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "server": self._host,
            "temperature": self.temperature,
            "max_tokens": self.max_tokens,
            "extra_body": json.loads(json.dumps(self.extra_body), object_hook=self._masked),
        }

    def verify(self, arms: Sequence[Arm]) -> None:
        asyncio.run(self._verify(arms))

    def ask(self, arm: Arm, batches: Sequence[Batch], keep: Keep) -> None:
        asyncio.run(self._ask(arm, (question for batch in batches for question in batch), keep))

    def _client(self) -> openai.AsyncOpenAI:
        return openai.AsyncOpenAI(
            base_url=self.base_url,
            api_key=self.api_key or "none",
            timeout=self.timeout,
            max_retries=self.retries,
        )

    async def _only_model(self) -> str:
        async with self._client() as client:
            try:
                listing = await client.models.with_raw_response.list()
                names = [model["id"] for model in json.loads(listing.content)["data"]]
            except (openai.APIError, ValueError, LookupError, TypeError) as error:
                raise self._unusable(self._failure(error)) from None
        if len(names) != 1:
            raise ValueError(f"Name the model. {self._host} has: {', '.join(map(str, names))}.")
        return names[0]

    async def _verify(self, arms: Sequence[Arm]) -> None:
        async with self._client() as client:
            for arm in arms:
                outcome = await self._request(client, arm.spec, _PROBE, max_tokens=1)
                if isinstance(outcome, _RequestFailure):
                    raise self._unusable(outcome, f" with the policy {arm.spec!r}")
            if all(arm.policy.is_off for arm in arms):
                return
            outcome = await self._request(client, _INVALID_POLICY, _PROBE, max_tokens=1)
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
                outcome = await self._request(client, arm.spec, question, self.max_tokens)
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
        self, client: openai.AsyncOpenAI, spec: str, question: Question, max_tokens: int
    ) -> Reply | _RequestFailure:
        prompt = question.prompt
        messages: Any = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        xargs = self.extra_body.get("vllm_xargs", {}) | {"hangul_bias": spec}
        start = time.perf_counter()
        try:
            # Not streamed: parsing chunks would make this client the limit on tokens a second.
            response = await client.chat.completions.with_raw_response.create(
                model=str(self.model),
                messages=messages,
                seed=question.seed,
                temperature=self.temperature,
                max_tokens=max_tokens,
                extra_body=self.extra_body | {"vllm_xargs": xargs},
            )
            seconds = None if response.retries_taken else time.perf_counter() - start
            return _reply(json.loads(response.content), seconds)
        except (openai.APIError, ValueError, LookupError, TypeError, AttributeError) as error:
            return self._failure(error)

    def _failure(self, error: Exception) -> _RequestFailure:
        status = None
        if isinstance(error, openai.APIStatusError):
            status, body = error.status_code, error.body
            text = f"HTTP {status}: {body.get('message', body) if isinstance(body, dict) else body}"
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


def _reply(body: Any, seconds: float | None) -> Reply:
    choice = body["choices"][0]
    if choice["finish_reason"] not in _FINISHED:
        raise ValueError(f"finish_reason is {choice['finish_reason']!r}")
    tokens = (body.get("usage") or {}).get("completion_tokens")
    answer = text_of(choice["message"].get("content")) or ""
    return Reply(
        answer, choice["finish_reason"], tokens if isinstance(tokens, int) else None, seconds
    )
