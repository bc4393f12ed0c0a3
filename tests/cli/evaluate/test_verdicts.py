import json

import pytest

from support.evaluation import counts, write_prompts
from vllm_hangul_bias.cli import main

GOOD, STRAY, LOOP = "내일 회의가 있습니다.", "내일 會議가 있습니다.", "같은 말 " * 12


@pytest.fixture
def summary(mock, capsys):
    """Return the JSON of a run in which each prompt has the given answers under off and ko."""

    def run(pairs, *options):
        write_prompts(f"{number}번 질문" for number in range(len(pairs)))
        mock.script = lambda r: pairs[int(r.prompt.partition("번")[0])][r.policy != "off"]
        main(["eval", "--prompts=prompts.txt", "--json", "--base-url", mock.url, *options])
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize(
    ("fixed", "harmed", "kind", "headline"),
    [
        (6, 0, "helps", "“ko” helps here. With no policy, 6 of 8 answers have a fault."),
        (5, 0, "unknown", "The data cannot recommend a policy."),
        (7, 3, "unknown", "The data cannot recommend a policy."),
        (0, 0, "unknown", "The data cannot recommend a policy."),
        (0, 1, "harms", "“ko” does more harm than good here."),
    ],
)
def test_the_verdict_weighs_benefit_against_harm(summary, fixed, harmed, kind, headline):
    found = summary([(STRAY, GOOD)] * fixed + [(GOOD, LOOP)] * harmed + [(GOOD, GOOD)] * 2)
    verdict = found["policies"][1]["verdict"]
    assert found["verdict"].startswith(headline)
    assert verdict["kind"] == kind
    assert (f"fixed {fixed} of {fixed} faulty" if fixed else "no fault to fix") in verdict["text"]
    assert f"harmed {harmed} of {harmed + 2} good" in verdict["text"]


def test_more_samples_of_one_prompt_prove_nothing(summary):
    column = summary([(STRAY, GOOD)], "--samples=20")["policies"][1]
    assert (counts(column, "fixed"), column["verdict"]["kind"]) == ([(20, 20)], "unknown")


@pytest.mark.parametrize(
    ("last", "reason"),
    [((STRAY, {}), "only 8 of 10 requests"), ((STRAY, STRAY), "the policy was not kept")],
)
def test_a_run_that_went_wrong_gives_no_verdict(summary, last, reason):
    verdict = summary([(STRAY, GOOD)] * 8 + [last] * 2)["policies"][1]["verdict"]
    assert (verdict["kind"], reason in verdict["text"]) == ("unknown", True)


def test_answers_that_differ_by_chance_give_no_verdict(mock, evaluate):
    write_prompts(
        [{"max_tokens": 9, "system": "짧게", "messages": [{"role": "user", "content": "안녕"}]}]
    )
    assert "Give --temperature 0" in evaluate(mock)[1]["ko"]["verdict"]["text"]
    assert "No clear benefit" in evaluate(mock, "--temperature=0")[1]["ko"]["verdict"]["text"]


def test_the_policy_that_does_best_is_named(mock, capsys):
    write_prompts(f"{number}번 질문" for number in range(8))
    mock.script = lambda r: {"off": STRAY, "ko": LOOP if "0" in r.prompt else GOOD}.get(
        r.policy, GOOD
    )
    main(["eval", "--prompts=prompts.txt", "--base-url", mock.url, "--policy=ko", "--policy=auto"])
    assert "Verdict: “auto” helps most here." in capsys.readouterr().out


def test_a_policy_that_replaces_copied_names_is_shown_as_harm(mock, evaluate):
    names = ["佐藤健一", "王小明", "Фёдор Шаляпин", "김민수"]
    write_prompts(f"담당자는 {name} 부장이다. 담당자는 누구인가요?" for name in names)

    def script(request):
        name = next(name for name in names if name in request.prompt)
        return f"담당자는 {name if request.policy == 'off' else '김민수'} 부장입니다."

    mock.script = script
    off, policy = evaluate(mock, "--policy=ko, quote=never")[1].values()
    assert counts(off, "stray") == [(0, 4)]
    assert counts(policy, "harmed", "lost_name", "names_kept") == [(3, 4), (3, 4), (0, 3)]
    assert policy["verdict"]["kind"] == "harms"
