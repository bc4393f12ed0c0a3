"""A whole turn in each model's format, as its chat template or its parser lays it out.

THOUGHT, PROSE and VALUE stand for a thought, the answer and a tool call's argument.
"""

import re
from typing import NamedTuple

TOKEN = r"<\|[^<>]*>|<[a-z_]+\|>|<｜[^<>]*｜>|\[\|endofturn\|\]|｜DSML｜"
CHAT_ML = "<|im_start|>user\n질문<|im_end|>\n<|im_start|>assistant"
LLAMA_3 = "<|start_header_id|>assistant<|end_header_id|>\n\n"
GRANITE = "<|start_of_role|>assistant<|end_of_role|>"
THINK = ("<think>", "</think>")
ARGUMENTS = '{"file": "VALUE"}'
CALL = f'{{"name": "open", "arguments": {ARGUMENTS}}}'
XML = "<function=open>\n<parameter=file>\nVALUE\n</parameter>\n</function>"
INVOKE = '<invoke name="open">\n<parameter name="file">VALUE</parameter>\n</invoke>'


class Turn(NamedTuple):
    formats: str
    prompt: str
    text: str
    is_json: bool
    more_tokens: tuple = ()  # besides those that look like `<|this|>`
    reasoning_parser: str | None = None

    @property
    def tokens(self):
        return tuple(
            dict.fromkeys([*re.findall(TOKEN, self.prompt + self.text), *self.more_tokens])
        )


TURNS = {
    "Qwen 3, Kanana 2, A.X K": Turn(
        "think, hermes",
        CHAT_ML + "\n",
        f"<think>\nTHOUGHT\n</think>\n\nPROSE\n<tool_call>\n{CALL}\n</tool_call>",
        True,
        (*THINK, "<tool_call>", "</tool_call>"),
    ),
    "Qwen 3 Coder": Turn(
        "think, hermes",
        CHAT_ML + "\n<think>\n",
        f"THOUGHT\n</think>\n\nPROSE\n\n<tool_call>\n{XML}\n</tool_call>",
        False,
        (*THINK, "<tool_call>", "</tool_call>"),
    ),
    "Mi:dm": Turn("llama3", LLAMA_3, f"PROSE\n<tool_call>\n{CALL}\n</tool_call>", True),
    "Kanana 1.5": Turn("llama3", LLAMA_3, f"PROSE<function=open>{ARGUMENTS}</function>", True),
    "Solar Open": Turn(
        "solar-open",
        "<|begin|>user<|content|>질문<|end|><|begin|>assistant",
        "<|think|>THOUGHT<|end|><|begin|>assistant<|content|>PROSE<|end|>"
        "<|begin|>assistant<|tool_calls|><|tool_call:begin|>a1b2c3d4e5<|tool_call:name|>open"
        f"<|tool_call:args|>{ARGUMENTS}<|tool_call:end|><|calls|>",
        True,
    ),
    "Solar Open 2": Turn(
        "solar-open-2",
        "<|im:start|>assistant<|im:content|><|think:start|>",
        "THOUGHT<|think:end|>PROSE<|tool_call:start|>open\n"
        "<|tool_arg:start|>file<|tool_arg:value|>VALUE<|tool_arg:end|>\n<|tool_call:end|>",
        False,
    ),
    "HyperCLOVA X Think": Turn(
        "hyperclovax-think",
        CHAT_ML,
        "/think\nTHOUGHT<|im_end|>\n<|im_start|>assistant\nPROSE<|im_end|>\n"
        f"<|im_start|>assistant -> tool/function_call\n[{CALL}]<|im_end|><|stop|>",
        True,
        ("<|endofturn|>",),
    ),
    "EXAONE Deep": Turn(
        "exaone-deep",
        "[|system|][|endofturn|]\n[|user|]질문\n[|assistant|]<thought>\n",
        "THOUGHT\n</thought>\n\nPROSE",
        False,
    ),
    "A token for <thought>": Turn(
        "thought", "", "<thought>THOUGHT</thought>PROSE", False, ("<thought>", "</thought>")
    ),
    "gpt-oss": Turn(
        "harmony",
        "<|start|>user<|message|>질문<|end|><|start|>assistant",
        "<|channel|>analysis<|message|>THOUGHT<|end|>"
        "<|start|>assistant<|channel|>commentary<|message|>PROSE<|end|>"
        "<|start|>assistant<|channel|>commentary to=functions.open <|constrain|>json"
        f"<|message|>{ARGUMENTS}<|call|>",
        True,
    ),
    "Muse": Turn(
        "muse",
        "<|start|>user<|message|>질문<|eot|><|start|>assistant",
        " to=self<|message|>THOUGHT<|eom|><|start|>assistant to=commentary<|message|>PROSE<|eom|>"
        "<|start|>assistant to=user_files.open<|message|><atem:function_calls>\n"
        '<atem:invoke name="user_files.open">\n<atem:parameter name="file">VALUE</atem:parameter>\n'
        "</atem:invoke>\n</atem:function_calls><|eom|><|start|>assistant to=user<|message|>PROSE",
        False,
    ),
    "Llama 3": Turn("llama3", LLAMA_3, f"PROSE<|python_tag|>{CALL}<|eom_id|>", True),
    "Llama 4": Turn(
        "llama4",
        "<|header_start|>assistant<|header_end|>\n\n",
        "<|reasoning_thinking_start|>THOUGHT<|reasoning_thinking_end|>PROSE"
        '<|python_start|>[open(file="VALUE")]<|python_end|>',
        False,
    ),
    "DeepSeek V3.1": Turn(
        "think, deepseek",
        "<｜Assistant｜><think>",
        "THOUGHT</think>PROSE<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>open<｜tool▁sep｜>"
        f"{ARGUMENTS}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
        True,
        THINK,
    ),
    "DeepSeek V4": Turn(
        "think, dsml",
        "<｜Assistant｜><think>",
        'THOUGHT</think>PROSE\n\n<｜DSML｜tool_calls>\n<｜DSML｜invoke name="open">\n'
        '<｜DSML｜parameter name="file" string="true">VALUE</｜DSML｜parameter>\n'
        "</｜DSML｜invoke>\n</｜DSML｜tool_calls>",
        False,
        THINK,
    ),
    "Mistral": Turn(
        "mistral",
        "[INST]질문[/INST]",
        f"[THINK]THOUGHT[/THINK]PROSE[TOOL_CALLS]open[ARGS]{ARGUMENTS}",
        True,
        ("[INST]", "[/INST]", "[THINK]", "[/THINK]", "[TOOL_CALLS]", "[ARGS]"),
    ),
    "Gemma 4": Turn(
        "gemma4",
        "<|turn>model\n",
        '<|channel>thought\nTHOUGHT<channel|>PROSE<|tool_call>call:open{file:<|"|>VALUE<|"|>}'
        "<tool_call|>",
        False,
    ),
    "FunctionGemma": Turn(
        "functiongemma",
        "",
        "PROSE<start_function_call>call:open{file:<escape>VALUE<escape>}<end_function_call>",
        False,
        ("<start_function_call>", "<end_function_call>", "<escape>"),
    ),
    "Granite 3.2": Turn(
        "granite-3.2, granite3",
        GRANITE,
        f"Here is my thought process:\nTHOUGHT\nHere is my response:\nPROSE<|tool_call|>[{CALL}]",
        True,
        reasoning_parser="granite",
    ),
    "Granite 3.3": Turn(
        "granite3, granite-3.3",
        GRANITE,
        f"<think>THOUGHT</think><response>PROSE</response><|tool_call|>[{CALL}]",
        True,
        ("<|start_of_cite|>",),
    ),
    "Kimi K2": Turn(
        "think, kimi-k2",
        "<|im_assistant|>assistant<|im_middle|>",
        "<think>THOUGHT</think>PROSE<|tool_calls_section_begin|><|tool_call_begin|>functions.open:0"
        f"<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|><|tool_calls_section_end|>",
        True,
        THINK,
    ),
    "Kimi K3": Turn(
        "kimi-k3",
        "<|open|>think<|sep|>",
        "THOUGHT<|close|>think<|sep|><|open|>response<|sep|>PROSE<|close|>response<|sep|>"
        '<|open|>tools<|sep|><|open|>call tool="open" index="1"<|sep|>'
        '<|open|>argument key="file" type="string"<|sep|>VALUE<|close|>argument<|sep|>'
        "<|close|>call<|sep|><|close|>tools<|sep|><|close|>message<|sep|>",
        False,
    ),
    "Liquid": Turn(
        "think, liquid",
        CHAT_ML + "\n",
        '<think>THOUGHT</think>PROSE<|tool_call_start|>[open(file="VALUE")]<|tool_call_end|>PROSE',
        False,
        THINK,
    ),
    "MiniMax M2": Turn(
        "think, minimax-m2",
        "ai\n<think>\n",
        f"THOUGHT\n</think>\n\nPROSE\n<minimax:tool_call>\n{INVOKE}\n</minimax:tool_call>",
        False,
        (*THINK, "<minimax:tool_call>", "</minimax:tool_call>"),
    ),
    "Seed-OSS": Turn(
        "seed",
        "assistant\n",
        f"<seed:think>THOUGHT</seed:think>PROSE\n<seed:tool_call>\n{XML}\n</seed:tool_call>",
        False,
        ("<seed:think>", "</seed:think>", "<seed:tool_call>", "</seed:tool_call>"),
    ),
    "Command": Turn(
        "cohere",
        "<|CHATBOT_TOKEN|>",
        "<|START_THINKING|>THOUGHT<|END_THINKING|><|START_RESPONSE|>PROSE<|END_RESPONSE|>"
        f'<|START_ACTION|>[\n    {{"tool_name": "open", "parameters": {ARGUMENTS}}}\n]'
        "<|END_ACTION|>",
        True,
    ),
    "InternLM": Turn(
        "internlm", CHAT_ML + "\n", f"PROSE<|action_start|><|plugin|>\n{CALL}<|action_end|>", True
    ),
}
