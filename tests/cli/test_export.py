import json

import pytest

from support.families import model_of, save_folder, small_backend
from vllm_hangul_bias.cli import main


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_folder(tmp_path_factory.mktemp("model"), small_backend())


def export(capsys, model, policy, *options):
    assert main(["export", model, "--policy", policy, *options]) == 0
    return capsys.readouterr()


def test_the_formats_say_the_same(model, capsys):
    policy = "ko, hangul=1.2, latin=-2"
    weights = {
        int(i): weight for i, weight in json.loads(export(capsys, model, policy).out).items()
    }
    assert set(weights.values()) == {-100, -2, 1.2}
    pairs = json.loads(export(capsys, model, policy, "--format", "llama.cpp").out)
    assert {i: -100 if weight is False else weight for i, weight in pairs} == weights
    everything = {i: weights.get(i, 0) for i in range(small_backend().get_vocab_size())}
    groups = {"banned": [-100], "penalized": [-2], "boosted": [1.2], "allowed": [-2, 0, 1.2]}
    for which, values in groups.items():
        out = export(capsys, model, policy, "--format", "ids", "--which", which).out
        assert list(map(int, out.split())) == [i for i in everything if everything[i] in values]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "over the cap of 1,024, so nothing was written. A longer logit_bias can end a vLLM"),
        (["--format", "openai"], "over the cap of 1,024"),
        (["--format", "llama.cpp", "--cap", "2000"], "over the cap of 2,000"),
        (["--format", "ids", "--cap", "2000"], "over the cap of 2,000"),
    ],
)
def test_a_list_over_the_cap_is_not_written(tmp_path, capsys, options, cause):
    command = ["export", model_of("sentencepiece"), "--policy", "ko", *options]
    assert main(command) == main([*command, "-o", str(tmp_path / "bias.json")]) == 2
    out, report = capsys.readouterr()
    assert cause in report
    assert not out and not list(tmp_path.iterdir())


def test_a_long_list_is_written_whole_when_asked(capsys):
    model = model_of("sentencepiece")
    size = len(json.loads(export(capsys, model, "ko", "--format", "llama.cpp").out))
    assert main(["export", model, "--policy", "ko", "--cap", str(size - 1)]) == 2
    assert f"give --cap {size}." in capsys.readouterr().err
    out, report = export(capsys, model, "ko", "--cap", str(size))
    assert len(json.loads(out)) == size > 1024
    assert "can end a vLLM server" in report
    assert "Can still leak: broken characters" in report and "  han: " in report


def test_openais_weights_are_integers_from_minus_100_to_100(model, capsys):
    policy = "ko, hangul=0.5, latin=-2.4, digit=100"
    out, report = export(capsys, model, policy, "--format", "openai")
    weights, token_id = json.loads(out), small_backend().token_to_id
    (syllable,) = small_backend().encode("내").ids
    assert {type(weight) for weight in weights.values()} == {int}
    assert [weights[str(i)] for i in (syllable, token_id("a"), token_id("7"))] == [1, -2, 100]
    assert min(weights.values()) == -100
    assert "rounded" in report
    assert "rounded" not in export(capsys, model, "ko, hangul=2", "--format", "openai").err


def test_the_cap_is_vllms():
    from vllm_hangul_bias.cli.export import VLLM_CAP

    vllm = pytest.importorskip("vllm.v1.worker.gpu.sample.logit_bias")
    assert vllm.MAX_NUM_LOGIT_BIAS_TOKENS == VLLM_CAP


def test_a_vocabulary_without_fragments_leaks_nothing(capsys):
    report = export(capsys, model_of("wordpiece"), "ko", "--format", "llama.cpp").err
    assert "No banned character can be spelled" in report and "leak" not in report


def test_off_is_empty(model, capsys):
    assert json.loads(export(capsys, model, "off").out) == {}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--policy", "ko, gloss=on"], "hanja=0"),
        (["--policy", "ko, hangul=1", "--format", "ids"], "--which"),
        (["--policy", "ko", "--which", "banned"], "--format ids"),
        (["--policy", "hangul=0.3", "--format", "openai"], "0.3 would round to 0"),
        (["--policy", "koo"], "'ko'"),
    ],
)
def test_a_failed_run_keeps_the_earlier_file(model, tmp_path, capsys, arguments, cause):
    path = tmp_path / "bias.json"
    export(capsys, model, "ko", "-o", str(path))
    earlier = path.read_text()
    assert json.loads(earlier)
    assert main(["export", model, *arguments, "-o", str(path)]) == 2
    assert cause in capsys.readouterr().err
    assert path.read_text() == earlier
