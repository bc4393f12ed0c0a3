#!/usr/bin/env bash
# Runs the tests that touch vLLM or transformers on each supported version of it.
# Arguments choose among: 0.34 0.35 0.36 oldest newest.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/environment.sh

tools=(pytest hypothesis pip)
extras=(--editable ".[transformers,eval]")
for version in ${@:-0.34 0.35 0.36 oldest newest}; do
  echo "== $version"
  tests=(tests/hf tests/cli/test_try.py)
  case $version in
    oldest) install=("${extras[@]}" --resolution lowest-direct "pytest>=8" "hypothesis>=6.100" "pip>=24") ;;
    newest) install=("${extras[@]}" --upgrade "${tools[@]}") ;;
    *) install=("vllm==$version.*" "${tools[@]}") tests=(tests/plugin tests/back_ends) ;;
  esac
  (
    use_environment ".venv-$version" "${install[@]}"
    uv pip freeze | grep -E '^(vllm|transformers|torch)=='
    pytest --quiet "${tests[@]}"
  )
done
