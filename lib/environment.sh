# Sourced by run_all.sh and run_tests.sh, which set $root. Makes .venv if need be, and sets $python.
# shellcheck shell=bash

python="$root/.venv/bin/python"

# The install leaves compiling to the first import. Many containers forbid keeping the result, and
# every notebook would then compile torch and transformers again.
unset PYTHONDONTWRITEBYTECODE

suitable() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

fail() {
    echo "plmlab: $1" >&2
    exit 1
}

find_python() {
    local candidates=(python3.11 python3.12 python3.13 python3 python) candidate
    [ -z "${PYTHON:-}" ] || candidates=("$PYTHON")
    for candidate in "${candidates[@]}"; do
        if suitable "$candidate"; then
            echo "$candidate"
            return
        fi
    done
    fail "Python 3.11 or newer is needed (tried ${candidates[*]}). Install it, or set PYTHON to its path."
}

# The stamp is written last, so an interrupted install is taken up again. It covers the
# checkout's place too, because the editable install points there.
stamp="$root/.venv/plmlab-installed"
wanted="$(cat "$root/requirements.txt" "$root/pyproject.toml" | cksum) $root"

if [ ! -x "$python" ] || [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
    if ! suitable "$python" || [ ! -f "$root/.venv/pyvenv.cfg" ]; then
        base="$(find_python)" || exit
        "$base" -m venv --clear --without-pip "$root/.venv" >&2 || fail "$base could not make .venv."
    fi
    echo "Installing into $root/.venv. The first time, this takes a few minutes." >&2
    "$python" -m pip --version >/dev/null 2>&1 || "$python" -m ensurepip >/dev/null ||
        fail "This Python has no pip. On Debian and Ubuntu, install python3-venv."
    (cd "$root" && "$python" -m pip install --quiet --no-compile -r requirements.txt >&2) ||
        fail "The install failed. Run this again to continue it."
    echo "$wanted" >"$stamp"
fi
