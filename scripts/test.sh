#!/usr/bin/env bash
# Installs the locked dependencies into .venv and runs the tests. Arguments go to pytest.
# With --quick first, it runs about two minutes of them: no model, server or browser.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/environment.sh
use_environment .venv -r requirements.lock
if [ "${1:-}" = --quick ]; then
  agreement=tests/back_ends/test_agreement.py
  set -- tests/policy/test_{auto,reading}.py tests/categories tests/test_doctests.py \
    tests/automaton/test_{context,drift_weight,commonmark}.py tests/tools/check \
    tests/tools/readers/test_{records,requests}.py tests/cli/test_{check,explain}.py \
    "$agreement::test_kernel_and_torch_path_follow_the_rules[2]" \
    "$agreement::test_torch_path_follows_the_rules[104]" "${@:2}"
fi
exec pytest "$@"
