import pytest
from hypothesis import given
from hypothesis import strategies as st

from vllm_hangul_bias.tools.readers.id_lists import format_token_bias, parse_ids, read_id_list


@pytest.mark.parametrize(
    "text",
    [
        "token_bias = [7,120,3000]",
        "# from Token Editor\ntoken_bias=[\n  7,\n  120, 3000,\n]\n",
        "[7, 120, 3000]",
        '["7", "120", "3000"]',
        '{"7": -100, "120": 1.5, "3000": 2}',
        "7\n120\n3000\n",
        "\n 7 \n\n120  # 가\n3000",
        "7,120,3000",
        "7.0\n120.0\n3000.0\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_form_however_it_was_saved(tmp_path, text, encoding):
    path = tmp_path / "ids.txt"
    path.write_text(text, encoding=encoding, newline="\r\n")
    assert read_id_list(path) == [7, 120, 3000]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no id"),
        ("token_bias = [1,2,3", "cut"),
        ("1\n-2\n", "line 2 has '-2'"),
        ("1\n2.5\n", "line 2 has '2.5'"),
        ("1\n#N/A\n3\n", "line 2 has '#N/A'"),
        ("1.000\n", "line 1 has '1.000'"),
        ("[1, true]", "'true'"),
        ("7\n1,234\n", "line 2.*thousands"),
        ("7 120\n8 130\n", "line 1.*one id or several"),
        ("7,1\n8,2\n", "line 1.*one id or several"),
        ("[[1, false]]", "list of lists"),
        ('{"token_ids": {}}', "whole analysis"),
        ('{"1": ', "damaged"),
        ("9" * 5000, "not a token id"),
    ],
    ids=range(14),
)
def test_a_bad_list_is_named_with_the_cause(tmp_path, text, cause):
    path = tmp_path / "ids.txt"
    path.write_text(text)
    with pytest.raises(ValueError, match=f"ids.txt.*{cause}"):
        read_id_list(path)


@given(st.lists(st.integers(0, 300_000)))
def test_what_is_written_is_read_back(ids):
    assert parse_ids(format_token_bias(ids)) == ids


@given(st.text('0123456789[]{}":,= \n#-a'))
def test_any_text_is_read_or_refused(text):
    try:
        ids = parse_ids(text)
    except ValueError:
        return
    assert all(str(token) in text for token in ids)
