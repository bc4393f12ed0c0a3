"""The rows of a Parquet file, through pyarrow of the extra `parquet`."""

from collections.abc import Iterator
from typing import Any

from pyarrow.parquet import ParquetFile

from vllm_hangul_bias.tools.readers.text_files import reporting_damage

_ROWS_AT_ONCE = 256


def parquet_rows(path: str) -> Iterator[dict[str, Any]]:
    # Opened here, because pyarrow would take a name such as s3://… for an address.
    with open(path, "rb") as file, reporting_damage(path, "Parquet"):
        for batch in ParquetFile(file).iter_batches(_ROWS_AT_ONCE, use_threads=False):
            yield from batch.to_pylist()
