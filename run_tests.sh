#!/usr/bin/env bash
# Make .venv if need be, then lint, check types and test. The arguments go to pytest.
set -euo pipefail
root="$(CDPATH='' cd -- "$(dirname -- "$(readlink -f -- "$0")")" && pwd)"
source "$root/lib/environment.sh"

if [[ -n "${PLMLAB_DATA:-}" && "$PLMLAB_DATA" != /* ]]; then
    export PLMLAB_DATA="$PWD/$PLMLAB_DATA"
fi
cd "$root"

"$python" -m ruff check
"$python" -m ruff format --check
"$python" -m mypy
# The tests' models are tiny, so a process for each core beats threads.
OMP_NUM_THREADS=1 exec "$python" -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
