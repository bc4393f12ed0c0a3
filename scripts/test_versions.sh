#!/usr/bin/env bash
# Runs the tests that touch vLLM or transformers on the supported versions of it.
# Arguments choose among vLLM's releases, such as 0.28, and `oldest` and `newest` for transformers.
# Any after `--` go to pytest, in place of the usual tests.
set -euo pipefail
cd "$(dirname "$0")/.."
source scripts/environment.sh

versions=()
while [ $# -gt 0 ] && [ "$1" != -- ]; do
  versions+=("$1")
  shift
done
chosen=("${@:2}")
tools=(pytest hypothesis pip)
extras=(--editable ".[transformers,eval]")
# The hub's HTTP client is not under test, and its 2.19.0 overflows on a long HF_HUB_ETAG_TIMEOUT.
http_client=$(grep ^httpcore2== requirements.lock)
for version in ${versions[@]:-0.22 0.28 0.33 0.34 0.35 0.36 oldest newest}; do
  echo "== $version"
  tests=(tests/hf tests/cli/test_try.py)
  case $version in
    oldest) install=("${extras[@]}" --resolution lowest-direct "pytest>=8" "hypothesis>=6.100" "pip>=24") ;;
    newest) install=("${extras[@]}" --upgrade "${tools[@]}") ;;
    *) install=("vllm==$version.*" "${tools[@]}") tests=(tests/plugin) ;;
  esac
  # These bring an older Triton and torch than the locked ones, which scripts/test.sh covers.
  case $version in 0.2? | 0.3[0-2]) tests+=(tests/back_ends) ;; esac
  (
    use_environment ".venv-$version" "${install[@]}" "pytest-xdist>=3.8" "$http_client"
    uv pip freeze | grep -E '^(vllm|transformers|torch)=='
    pytest --quiet "${chosen[@]:-${tests[@]}}"
    if [[ $version == 0.3[1-3] && ${#chosen[@]} == 0 ]]; then
      echo "== $version, on its V1 model runner"
      VLLM_USE_V2_MODEL_RUNNER=0 pytest --quiet tests/plugin/test_server_report.py
    fi
  )
done
