"""Random requests for an engine's harness, with a check of every step and every answer."""

import codecs
import json
import random
from collections import Counter
from dataclasses import dataclass, field

import regex
import torch
from transformers import AutoTokenizer

from support.sampler import params
from support.server import MODEL
from support.toy import NAMES, random_spec
from vllm_hangul_bias import Matcher, Rules, parse_policy

SLOTS, DEFAULT = 16, "auto"
FOREIGN = regex.compile(r"[\p{L}--[\p{Hangul}\p{Latin}\p{Greek}\p{Common}]]", regex.V1)
HOSTILE = [
    ", ".join(f"{name}=ban" for name in NAMES),
    ", ".join(f"{name}={100 if index % 2 else -100}" for index, name in enumerate(NAMES)),
    "ko-strict, gloss=on, quote=always, allow=" + "".join(map(chr, range(0x4E00, 0x6E00))),
]
# As if they had got past the frontend. They run under the default.
INVALID = ["kor", "ids.absent=1", "x" * 70_000, float("nan"), [[]], {"latin": {}}]
# These few would make a name a question in Chinese, which `auto` answers in Chinese.
NAME_CHARACTERS = sorted(set(map(chr, range(0x4E00, 0xA000))) - set("请請吗嗎呢么麼"))
JSON_START = '{"a": "'
# The start of a JSON string, as far as it is valid.
STRING = regex.compile(r'(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*')


@dataclass
class Request:
    policy: object = field(repr=False)  # one is 70,000 characters
    kind: str  # "untouched", "shadow", "korean" or "any"
    prompt: list
    length: int
    name: str = ""  # which the prompt holds
    output: list = field(default_factory=list)
    wish: list = field(default_factory=list)  # the answer that the model prefers
    wished: str = ""  # the character that this spells


class Soak:
    def __init__(self, engine, mode, with_drafts):
        self.engine, self.mode, self.with_drafts = engine, mode, with_drafts
        self.rng, self.running = random.Random(0), {}
        self.encode, self.rules = (
            AutoTokenizer.from_pretrained(MODEL).encode,
            Rules.for_tokenizer(MODEL),
        )
        self.tokens = self.rules.masks.vocabulary.tokens
        self.whole = [
            i for i, t in enumerate(self.tokens) if "\ufffd" not in t.decode(errors="replace")
        ]
        self.foreign = [i for i in self.whole if FOREIGN.search(self.tokens[i].decode())]
        fragments = sorted(set(range(len(self.tokens))) - set(self.whole))
        edges = [self.tokens.index(text) for text in (b"`", b"```", b"\n", b"(", b"{")]
        self.lures = [*self.foreign, *fragments * 2, *edges * 20]
        self.logits = torch.randn(256, engine.vocab_size, generator=torch.manual_seed(0))
        self.logits[:, self.lures] += 3
        self.finished, self.seen = 0, Counter()
        self.rare_events = ["name copied", "name escaped", "escape refused", "preempted"]
        self.common_events = [
            "token",
            *("draft accepted", "draft refused") * with_drafts,
            *("override",) * (mode != "enforce"),
            *("shadow override",) * (mode == "shadow"),
        ]

    def run(self, requests):
        while self.finished < requests:
            preempted = [self.leave(s) for s in list(self.running) if self.rng.random() < 0.03]
            self.seen["preempted"] += len(preempted)
            while len(self.running) < SLOTS:
                request = preempted.pop(0) if preempted else self.new_request()
                slot = self.engine.add(params(request.policy), request.prompt, request.output)
                self.running[slot] = request
            self.step()
            for slot, request in list(self.running.items()):
                if len(request.output) >= request.length:
                    self.check(self.leave(slot))

    def settle(self):
        """Fill every slot with known requests. What others hold varies by megabytes."""
        for slot in list(self.running):
            self.leave(slot)
        prompt = self.encode("佐藤 부장은?")
        slots = [self.engine.add(params(f"ko, hangul={n}"), prompt) for n in range(SLOTS)]
        self.engine.process(dict.fromkeys(slots, ()))
        for slot in slots:
            self.engine.remove(slot)

    def leave(self, slot):
        self.engine.remove(slot)
        return self.running.pop(slot)

    def new_request(self):
        rng = self.rng
        choices = [
            ("untouched", "off", 10),
            ("default", None, 20),
            ("default", rng.choice(INVALID), 1),
            ("named", rng.choice(["auto", "ko"]), 20),
            ("korean", f"{rng.choice(['ko', 'ko-strict'])}, quote=never", 25),
            ("korean", f"ko, quote=never, hangul={rng.uniform(-100, 100)}", 12),
            ("any", random_spec(rng).replace("off", "utf8"), 10),
            ("any", rng.choice(HOSTILE), 2),
        ]
        ((kind, policy, _),) = rng.choices(choices, [weight for *_, weight in choices])
        if kind in ("default", "named"):
            is_shadow = kind == "default" and self.mode == "shadow"
            return self.question(policy, "shadow" if is_shadow else "korean")
        prompt = [
            rng.choice(rng.choice([self.whole, self.foreign])) for _ in range(rng.randint(1, 9))
        ]
        return Request(policy, kind, prompt, rng.randint(1, 8))

    def question(self, policy, kind):
        """It holds a name. The model prefers one Han, of that name or not, maybe escaped."""
        rng = self.rng
        *name, stranger = rng.sample(NAME_CHARACTERS, 4)
        name, wished = "".join(name), rng.choice([name[0], stranger])
        output, spelled = rng.choice([("그는 ", wished), (JSON_START, json.dumps(wished)[1:-1])])
        output = self.encode(output)
        wish = output + self.encode(spelled)
        prompt = self.encode(f"{name} 부장은 오늘 어디에 있나요?")
        return Request(policy, kind, prompt, len(wish) + 1, name, output, wish, wished)

    def step(self):
        rng = self.rng
        drafts = {
            slot: [
                rng.choice([*rng.sample(self.lures, 3), rng.choice(self.whole), -1])
                for _ in range(rng.choice([0, 0, 2]) * self.with_drafts)
            ]
            for slot in rng.sample(list(self.running), SLOTS)
        }
        preferred = []
        for slot, drafted in drafts.items():
            request = self.running[slot]
            wish = request.wish[len(request.output) :][: len(drafted) + 1]
            drafted[: len(wish)] = wish[: len(drafted)]
            preferred += [*drafted, (wish[len(drafted) :] or [-1])[0]]
        logits = self.logits[rng.sample(range(len(self.logits)), len(preferred))]
        for row, token in zip(logits.numpy(), preferred, strict=True):
            row[token] += 500 * (token >= 0)
        result, numbers = self.engine.process_and_count(drafts, logits)
        rows = iter(zip(logits.numpy(), result.numpy(), strict=True))
        for slot, drafted in drafts.items():
            own_rows = [next(rows) for _ in range(len(drafted) + 1)]
            request = self.running[slot]
            if request.kind in ("untouched", "shadow"):
                assert all(before.tobytes() == after.tobytes() for before, after in own_rows)
            for place, draft in enumerate([*drafted, None]):
                token = self.check_row(request, *own_rows[place], numbers[slot] >> place & 1)
                request.output.append(token)
                self.engine.commit(slot, token)
                if token != draft:
                    self.seen["draft refused"] += draft is not None
                    break
                self.seen["draft accepted"] += 1

    def check_row(self, request, before, after, is_counted):
        """Return the token that is written."""
        token = top = int(after.argmax())
        assert abs(after[token]) < 2e4
        if request.kind == "shadow":
            matcher = Matcher(self.rules, parse_policy(DEFAULT), request.prompt)
            matcher.accept(request.output)
            top = (before + matcher.bias()).argmax()
            self.seen["shadow override"] += is_counted
        assert is_counted == (self.mode != "enforce" and top != before.argmax())
        self.seen.update(token=1, override=is_counted)
        return token

    def check(self, request):
        self.finished += 1
        if request.kind in ("untouched", "shadow"):
            return
        data = b"".join(self.tokens[token] for token in request.output)
        text, _ = codecs.utf_8_decode(data, "strict", False)
        if is_json := bool(request.wish) and text.startswith(JSON_START):
            text += json.loads(f'"{STRING.match(text, len(JSON_START))[0]}"')
        assert request.kind == "any" or set(FOREIGN.findall(text)) <= set(request.name), (
            text,
            request,
        )
        if request.wish:
            is_name = request.wished in request.name
            assert (request.wished in text) == is_name, request
            events = ["stranger refused", "name copied"], ["escape refused", "name escaped"]
            self.seen[events[is_json][is_name]] += 1
