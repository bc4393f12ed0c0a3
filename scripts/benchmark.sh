#!/usr/bin/env bash
# benchmark.sh TABLE [OPTION...] reproduces a table of docs/performance.md on three vocabularies.
# TABLE is vllm, transformers, context or modes.
set -euo pipefail
cd "$(dirname "$0")/.."
table=${1:?Name a table: vllm, transformers, context or modes.}
source scripts/environment.sh
use_environment .venv -r requirements.lock
mapfile -t tokenizers < <(PYTHONPATH=tests python -c '
from support.vocabularies import real_tokenizer_path
print(*map(real_tokenizer_path, ("llama3", "qwen", "llama4")), sep="\n")')
exec python "scripts/benchmarks/bench_$table.py" "${tokenizers[@]}" "${@:2}"
