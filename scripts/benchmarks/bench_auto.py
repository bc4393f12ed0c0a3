"""Time `read_prompt` on usual, long and hostile prompts, and the pauses it gives other threads."""

import gc
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

from timing import print_set_up, print_table

from vllm_hangul_bias.policy.conversation import Conversation, Turn
from vllm_hangul_bias.policy.policy import Policy
from vllm_hangul_bias.policy.reading import prepare_reading, read_prompt
from vllm_hangul_bias.policy.turn_marks import TurnMarks

QUESTION = "다음 주에 부산으로 2박 3일 여행을 가는데, 아이와 함께 갈 만한 곳을 추천해 주세요."
USUAL: dict[str, Conversation] = {
    "A Korean question": (Turn("user", QUESTION),),
    "With a repeated system prompt": (
        Turn("system", "You are a helpful assistant."),
        Turn("user", QUESTION),
    ),
    "With names": (Turn("user", "佐藤健一 부장에게 AWS 요금이 오른 이유를 설명할 글을 써줘."),),
    "English, asking for Korean": (Turn("user", "Explain how inflation works. Reply in Korean."),),
}
# Each is repeated to fill a prompt.
LONG = {
    "Korean": QUESTION + "\n",
    "English": "The committee agreed that the launch should be delayed. ",
    "Chinese": "本合同自双方签字之日起生效，有效期为三年。",
    "Only names": "佐藤 씨 ",
    "Only languages": "영어로",
    "Only escapes": "\\u4e00",
    "Only backslashes": "\\",
    "Only fences": "```가",
    "One word": "a",
}
# The longer is about 128k tokens of English, and more of anything else.
LENGTHS = (50_000, 500_000)


def cpu_seconds(call: Callable[[], object], calls: int) -> float:
    """Return the best of five rounds, for each call."""
    rounds = []
    for _ in range(5):
        start = time.process_time()
        for _ in range(calls):
            call()
        rounds.append((time.process_time() - start) / calls)
    return min(rounds)


def longest_pause(call: Callable[[], object]) -> float:
    """Return how much CPU time a thread that runs `call` takes at most between our wake-ups."""
    worker = threading.Thread(target=call)
    longest, last = 0.0, time.process_time()
    worker.start()
    while True:
        longest, last = max(longest, time.process_time() - last), time.process_time()
        if not worker.is_alive():
            return longest
        time.sleep(0.0005)


def usual_rows() -> Iterator[dict[str, object]]:
    for name, conversation in USUAL.items():
        calls = {p: partial(read_prompt, Policy(p), conversation) for p in ("ko", "auto")}
        yield {"Prompt": name} | {f"{p}, µs": cpu_seconds(c, 200) * 1e6 for p, c in calls.items()}


def long_rows() -> Iterator[dict[str, object]]:
    for name, unit in LONG.items():
        row: dict[str, object] = {"Prompt": name}
        for length in LENGTHS:
            text = "요약해줘\n" + unit * (length // len(unit))
            call = partial(read_prompt, Policy("auto"), (Turn("user", text),))
            row[f"{length:,} characters, ms"] = cpu_seconds(call, 1) * 1e3
        yield row | {"Longest pause, ms": min(longest_pause(call) for _ in range(3)) * 1e3}


def render(messages: list[dict], add_generation_prompt: bool = True, **_: object) -> str:
    turns = "".join(f"<start>{turn['role']}\n{turn['content']}<end>\n" for turn in messages)
    return turns + "<start>assistant\n" * add_generation_prompt


def splitting_rows() -> Iterator[dict[str, object]]:
    """The longest pause is a full garbage collection, whose time depends on the whole heap."""
    turns = [{"role": role, "content": QUESTION} for role in ("user", "assistant")] * 10_000
    call = partial(TurnMarks(render, ("<start>", "<end>")).split, render(turns))
    for heap, prepare in (("As it is", gc.unfreeze), ("Frozen, as by vllm serve", gc.freeze)):
        prepare()
        yield {"Heap": heap, "Longest pause, ms": max(longest_pause(call) for _ in range(9)) * 1e3}


if __name__ == "__main__":
    print_set_up("babel", "numpy")
    start = time.process_time()
    prepare_reading()
    print(f"Start-up: {time.process_time() - start:.2f} s")
    print_table("Usual prompts", usual_rows())
    print_table("Long prompts under auto", long_rows())
    print_table("Splitting 20,000 turns", splitting_rows())
