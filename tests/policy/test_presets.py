import pytest

from support.judge import judge
from support.shared_data import data_file
from vllm_hangul_bias.policy.presets import PRESETS

SENTENCES = {
    "ko": "내일 회의는 3시에 시작합니다.",
    "ja": "明日のミーティングは、３時に始まります。人々・髙橋さん",
    "zh": "明天的会议三点开始，请准时。會議ㄅㄆ",
    "th": "พรุ่งนี้ประชุมเริ่มบ่ายสาม ราคา ฿50",
    "hi": "कल बैठक तीन बजे शुरू होगी।",
    "ru": "Завтра встреча начнётся в три часа, № 5.",
    "ar": "يبدأ الاجتماعُ غدًا، في الساعة ٣؟",
    "vi": "Ngày mai cuộc họp bắt đầu lúc ba giờ, phí 5₫. Tie\u0302\u0301ng",
    "en": "Tomorrow’s meeting — at the café — starts at 3.",
}
# A letter of each script, and how many of its bytes pass where it is banned.
TELLING = {"ko": ("한", 0), "zh": ("们", 0), "th": ("ก", 0), "hi": ("क", 0), "ru": ("д", 0)}
TELLING |= {"ar": ("ب", 0), "ja": ("の", 1)}


def test_every_language_has_a_sentence():
    assert set(SENTENCES) == set(PRESETS) - {"off", "utf8", "auto", "ko-prefer", "ko-strict"}


@pytest.mark.parametrize("preset", SENTENCES)
def test_a_preset_passes_its_own_language_and_latin_only(preset):
    passing = {
        language for language, text in SENTENCES.items() if judge("qwen").passes(text, preset)
    }
    assert passing == {preset, "vi", "en"}


@pytest.mark.parametrize("preset", SENTENCES)
def test_banned_scripts_are_refused_at_their_first_telling_byte(preset):
    model = judge("qwen")
    # These share their first byte with the preset's own letters.
    shared = {("th", "hi"): 1, ("hi", "th"): 1, ("ja", "zh"): 2}
    shared |= {("ar", "th"): 1, ("ar", "hi"): 1}
    for language, (letter, length) in TELLING.items():
        if language != preset:
            passed = model.passed(model.encode(letter, bytewise=True), preset)
            assert len(passed) == shared.get((preset, language), length), letter


@pytest.mark.parametrize(("preset", "name"), [("ja", "jpn"), ("zh", "zho"), ("ru", "rus")])
def test_news_passes_under_its_own_preset(preset, name):
    model = judge("qwen")
    lines = data_file(f"ntrex/{name}.txt").read_text().splitlines()
    refused = [number for number, line in enumerate(lines, 1) if not model.passes(line, preset)]
    assert refused == []
