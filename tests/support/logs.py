"""Write answers as the APIs and the usual tools log them."""

import io
import json

from support.chat_server import completion


def jsonl(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def turn(role, content):
    return {"role": role, "content": content}


def openai_call(arguments):
    return {"id": "c1", "type": "function", "function": {"name": "save", "arguments": arguments}}


def chat(text, arguments=None):
    response = completion(text) | {"id": "r1", "model": "m"}
    if arguments:
        response["choices"][0]["message"]["tool_calls"] = [openai_call(arguments)]
    return response


def responses_api(text, arguments=None):
    thought = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "想"}]}
    output = [thought, turn("assistant", [{"type": "output_text", "text": text}])]
    output[1]["type"] = "message"
    if arguments:
        output += [
            {"type": "function_call", "call_id": "1", "name": "save", "arguments": arguments}
        ]
    return {"id": "r1", "object": "response", "output": output, "text": {"format": {}}}


def anthropic(text, arguments=None):
    blocks = [{"type": "thinking", "thinking": "想"}, {"type": "text", "text": text}]
    if arguments:
        blocks += [{"type": "tool_use", "id": "1", "name": "save", "input": json.loads(arguments)}]
    return {"id": "r1", "type": "message", **turn("assistant", blocks)}


def batch_line(body):
    return {"custom_id": "r1", "response": {"status_code": 200, "body": body}, "error": None}


def chat_chunks(text, arguments=None, name="r1"):
    deltas = [{"role": "assistant", "reasoning_content": "想"}, *({"content": c} for c in text)]
    if arguments:
        functions = [{"name": "save"}, *({"arguments": piece} for piece in arguments)]
        deltas += [{"tool_calls": [{"index": 0, "function": part}]} for part in functions]
    choices = [[{"index": 0, "delta": delta, "finish_reason": None}] for delta in deltas]
    choices += [[{"index": 0, "delta": {}, "finish_reason": "stop"}], []]
    return [{"id": name, "object": "chat.completion.chunk", "choices": one} for one in choices]


def anthropic_events(text, arguments=None):
    def block(index, start, kind, key, pieces):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for piece in pieces:
            yield {
                "type": "content_block_delta",
                "index": index,
                "delta": {"type": kind, key: piece},
            }
        yield {"type": "content_block_stop", "index": index}

    events = [{"type": "message_start", "message": anthropic("") | {"content": []}}]
    events += block(0, {"type": "thinking", "thinking": ""}, "thinking_delta", "thinking", "想")
    events += [
        {"type": "ping"},
        *block(1, {"type": "text", "text": ""}, "text_delta", "text", text),
    ]
    if arguments:
        start = {"type": "tool_use", "id": "1", "name": "save", "input": {}}
        events += block(2, start, "input_json_delta", "partial_json", arguments)
    return [*events, {"type": "message_delta", "delta": {}}, {"type": "message_stop"}]


def responses_events(text, arguments=None):
    events = [{"type": "response.created", "response": {"id": "r1", "output": []}}]
    events += [{"type": "response.output_text.delta", "output_index": 0, "delta": c} for c in text]
    if arguments:
        item = {"type": "function_call", "name": "save", "arguments": ""}
        events += [{"type": "response.output_item.added", "output_index": 1, "item": item}]
        kind = "response.function_call_arguments.delta"
        events += [{"type": kind, "output_index": 1, "delta": piece} for piece in arguments]
    return [*events, {"type": "response.completed", "response": responses_api(text, arguments)}]


def server_sent(events):
    """Spell a stream as it arrives, with each character past ASCII as its escape."""
    lines = (
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    )
    return "".join(lines) + ("" if "type" in events[0] else "data: [DONE]\n\n")


def workbook(**sheets):
    import openpyxl

    book, output = openpyxl.Workbook(write_only=True), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(output)
    return output.getvalue()


def parquet(rows):
    import pyarrow.parquet

    output = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), output)
    return output.getvalue()


def data_frame(rows):
    """Spell rows as pandas' `to_json` does by default."""
    return json.dumps({key: dict(enumerate(row[key] for row in rows)) for key in rows[0]})
