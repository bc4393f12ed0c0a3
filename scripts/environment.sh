# Sourced from the project's root by the scripts beside it.

# Python's images often set this. Each of the tests' many processes would then compile vLLM again.
unset PYTHONDONTWRITEBYTECODE

# use_environment FOLDER ARGUMENT... activates a virtual environment in FOLDER. It installs this
# checkout there, and passes the arguments to `uv pip install`. pip would take minutes over vLLM.
use_environment() {
  [ -x "$1/bin/uv" ] || { python3 -m venv "$1" && "$1/bin/pip" install --quiet uv; }
  source "$1/bin/activate"
  uv pip install --quiet --editable . "${@:2}"
}
