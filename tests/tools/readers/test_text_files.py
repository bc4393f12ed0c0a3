import subprocess
import sys

import pytest

from vllm_hangul_bias.tools.readers.text_files import open_text

TEXT = "똠방각하\n둘째 줄\n"


def read(path, encoding=None):
    with open_text(path, encoding) as text:
        return text.read()


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")],
)
def test_unicode_needs_no_option(tmp_path, mark, encoding, line_end):
    path = tmp_path / "a.txt"
    path.write_bytes((mark + TEXT.replace("\n", line_end)).encode(encoding))
    assert read(path) == TEXT


def test_cp949_names_the_option_that_reads_it(tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes(TEXT.encode("cp949"))
    with pytest.raises(ValueError, match=r"a\.txt is not utf-8.*--encoding.*cp949"):
        read(path)
    assert read(path, "cp949") == TEXT


@pytest.mark.parametrize("encoding", ["klingon", "hex"])
def test_unknown_encoding(encoding):
    with pytest.raises(ValueError, match="Unknown --encoding"):
        read(__file__, encoding)


def test_standard_input():
    program = (
        "from vllm_hangul_bias.tools.readers.text_files import open_text\n"
        "with open_text('-') as text: print(ascii(text.read()))"
    )
    output = subprocess.check_output([sys.executable, "-c", program], input=TEXT.encode("utf-16"))
    assert output.decode().strip() == ascii(TEXT)
