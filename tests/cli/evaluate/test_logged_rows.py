"""What a log holds beside its requests, and what a policy does to answers that were faulty."""

from support.chat_server import tool_call
from support.evaluation import JOURNAL, counts, write_prompts


def test_a_logged_key_is_named_and_neither_sent_nor_saved(mock, evaluate):
    asked = {"messages": [{"role": "user", "content": "안녕"}]}
    write_prompts([asked | {"api_key": "made-up", "headers": {"Authorization": "made-up"}}])
    status, _, messages = evaluate(mock)
    assert status == 0 and "but not sent: api_key, headers." in messages
    sent = [request.body for request in mock.requests]
    assert sent and "made-up" not in f"{sent}{JOURNAL.read_text()}{messages}"


def test_emptying_faulty_calls_outweighs_fewer_fixes(mock, evaluate):
    write_prompts({"prompt": f"{'질문' if n < 6 else '일정'} {n}"} for n in range(13))

    def script(request):
        if "질문" in request.body["messages"][0]["content"]:
            return "내일 会议가 있다" if request.policy == "off" else "내일 회의가 있다"
        return tool_call("save", '{"title": "会议"}') if request.policy == "off" else ""

    mock.script = script
    policy = evaluate(mock)[1]["ko"]
    assert counts(policy, "fixed", "worsened") == [(6, 13), (7, 13)]
    assert policy["verdict"]["kind"] == "harms"
