"""What `mode` and `lock` make of a request's policy."""

import pytest

from vllm_hangul_bias import parse_policy
from vllm_hangul_bias.policy.modes import Mode
from vllm_hangul_bias.vllm.rollout import Rollout


def under_lock(default, given, mode=Mode.ENFORCE):
    return str(Rollout(parse_policy(default), mode, True).policy({"hangul_bias": given}))


@pytest.mark.parametrize(
    ("default", "given", "runs"),
    [
        ("ko, emoji=ban", None, "ko, emoji=ban"),
        ("ko, emoji=ban", "emoji=ban", "ko, emoji=ban"),
        ("ko, emoji=ban", {"emoji": "ban", "preset": "ko"}, "ko, emoji=ban"),
        ("ko, ja", "ja, ko", "ja, ko"),
        ("auto", "gloss=off", "auto"),
        ("emoji=ban", "emoji=ban", "utf8, emoji=ban"),
        ("off", "off", "off"),
    ],
)
def test_a_lock_takes_the_default_however_it_is_spelled(default, given, runs):
    assert under_lock(default, given) == runs


def test_in_shadow_a_lock_takes_only_the_whole_default():
    # There the default is no part of a request's own policy.
    assert under_lock("ko, emoji=ban", "ko, emoji=ban", Mode.SHADOW) == "ko, emoji=ban"
    with pytest.raises(ValueError, match="locked"):
        under_lock("ko, emoji=ban", "emoji=ban", Mode.SHADOW)


@pytest.mark.parametrize("mode", Mode)
@pytest.mark.parametrize(
    ("default", "given"),
    [
        ("ko, emoji=ban", "ko"),
        ("ko, gloss=on", "gloss=off"),
        ("ko, quote=never", "quote=names"),
        ("ko, allow=契", "allow=約"),
        ("ko-prefer", "drift=0"),
        ("auto", "ko"),
        ("emoji=ban", "utf8"),
        ("off", "ko"),
        ("off", "gloss=off"),
    ],
)
def test_a_lock_refuses_any_difference_in_every_mode(default, given, mode):
    with pytest.raises(ValueError, match="locked"):
        under_lock(default, given, mode)
