"""Whatever JSON a file holds, a reader gives texts or raises ValueError, never a traceback."""

import contextlib
import copy
import json
import random

from support import logs
from vllm_hangul_bias.tools.readers.records import read_records
from vllm_hangul_bias.tools.readers.requests import read_requests
from vllm_hangul_bias.tools.readers.rows import Source

KEYS = (
    "answer text content role from value type id index choices message delta messages prompt "
    "input system request body response result custom_id object output tool_calls function "
    "arguments name error columns data schema content_block item tools model 0"
)
WORDS = (
    "가 user assistant human function_call text tool_use tool_result response message_start "
    "content_block_start content_block_delta response.output_text.delta chat.completion.chunk "
    "[{'role':'user',1:2}] data:{}"
)
ASKED = logs.turn("user", "가")
LOGS = [
    [logs.batch_line(logs.chat("가", "{}"))],
    [logs.responses_api("가", "{}")],
    [{"system": "가", "messages": [ASKED, logs.anthropic("가", "{}")]}],
    [{"request": {"messages": [ASKED]}, "response": logs.chat("가")}],
    [{"prompt": "가", "answer": "가"}, [ASKED, logs.turn("assistant", "가")]],
    logs.chat_chunks("가", "{}"),
    logs.anthropic_events("가", "{}"),
    logs.responses_events("가", "{}"),
]


def absurd(rng, depth):
    kind = rng.random() if depth else 1
    if kind < 0.45:
        return {key: absurd(rng, depth - 1) for key in rng.sample(KEYS.split(), rng.randint(0, 5))}
    if kind < 0.65:
        return [absurd(rng, depth - 1) for _ in range(rng.randrange(3))]
    return rng.choice([*WORDS.split(), None, None, 1, 1.5, True, ""])


def spoil(rng, holder):
    """Replace one value somewhere inside `holder`."""
    key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    if holder[key] and isinstance(holder[key], dict | list) and rng.random() < 0.8:
        spoil(rng, holder[key])
    else:
        holder[key] = absurd(rng, 3)


def texts_read(seed, path):
    rng = random.Random(seed)
    rows = copy.deepcopy(rng.choice(LOGS))
    spoil(rng, rows)
    start = rng.choice(["", "", "data: "])
    path.write_text("".join(f"{start}{json.dumps(row)}\n" for row in rows))
    field, prompt_field = rng.choices([None] * 8 + ["answer", "messages", "messages.*"], k=2)
    source, texts = Source(str(path), field), []
    with contextlib.suppress(ValueError):
        for record in read_records(source, prompt_field):
            texts += [record.text or "", record.id or "", record.value("model") or ""]
            texts += [part for call in record.tool_calls for part in call]
            texts += [turn.text for turn in record.conversation]
    with contextlib.suppress(ValueError):
        texts += [turn.text for request in read_requests(source) for turn in request.conversation]
    return texts


def test_spoiled_logs(tmp_path):
    texts = [text for seed in range(2000) for text in texts_read(seed, tmp_path / "a.jsonl")]
    assert {type(text) for text in texts} == {str}
