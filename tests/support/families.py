"""One real tokenizer of each family, and a small one to damage or extend."""

import json
from functools import cache

import tokenizers

from support.vocabularies import mistral_file, rank_file, real_tokenizer_path
from vllm_hangul_bias.automaton.compiler import Rules
from vllm_hangul_bias.categories.masks import build_masks
from vllm_hangul_bias.tokenizer import load_tokenizer

HUB = {
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "gpt2": "openai-community/gpt2",
    "whisper": "openai/whisper-tiny",
    "unigram": "FacebookAI/xlm-roberta-base",
    "wordpiece": "google-bert/bert-base-multilingual-cased",
}
MISTRAL = {"tekken": "tekken_240911.json", "sentencepiece": "tokenizer.model.v1"}
FAMILIES = (*HUB, *MISTRAL, "tiktoken", "qwen")
CORPUS = [
    "내일 회의 일정은 오후 세 시입니다.",
    "회의 자료는 내일 아침까지 보내 주세요.",
    "the meeting is at three, and the notes are due tomorrow",
    "明日の會議は三時です",
]


def model_of(name):
    """What a user would type as MODEL."""
    if name in MISTRAL:
        return str(mistral_file(MISTRAL[name]))
    return HUB.get(name) or str(
        rank_file("llama3") if name == "tiktoken" else real_tokenizer_path(name)
    )


@cache
def tokenizer_of(name):
    return load_tokenizer(model_of(name))


@cache
def rules_of(name):
    return Rules(build_masks(tokenizer_of(name).vocabulary))


def small_backend():
    """A byte-level BPE of some 400 tokens, trained on CORPUS."""
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=400,
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        special_tokens=["<|end|>"],
        show_progress=False,
    )
    backend.train_from_iterator(CORPUS, trainer)
    return backend


def save_folder(folder, backend, **config):
    folder.mkdir(exist_ok=True)
    backend.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", **config}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return str(folder)


def small_sentencepiece(path, **options):
    import sentencepiece

    with path.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(CORPUS),
            model_writer=file,
            vocab_size=400,
            hard_vocab_limit=False,
            byte_fallback=True,
            minloglevel=2,
            **options,
        )
    return path
