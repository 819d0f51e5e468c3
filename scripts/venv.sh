#!/bin/sh
# Usage: venv.sh all|dev. Installs the project with that extra into .venv, unless it is up to date.
set -eu
extra=$1
version=$(cat .python-version)

has_required_version() {
    [ "$("$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)" = "$version" ]
}

find_python() {
    for python in ${PYTHON:+"$PYTHON"} "python$version" python3 .tools/python/bin/python; do
        if has_required_version "$python"; then return; fi
    done
    return 1
}

install_python_with_uv() {
    command -v uv >/dev/null || return 1
    uv python find --system "$version" >/dev/null 2>&1 || uv python install "$version" || return 1
    python=$(uv python find --system "$version")
}

install_python_with_conda() {
    conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    echo "Installing Python $version from conda-forge, into .tools/" >&2
    "$conda" create --yes --prefix "$PWD/.tools/python" \
        --override-channels --channel conda-forge "python=$version" >&2 </dev/null && find_python
}

# A virtual environment contains absolute paths, so it does not survive a move or a copy.
is_checkout_moved() { [ -f .venv/checkout ] && [ "$(cat .venv/checkout)" != "$(pwd -P)" ]; }

if is_checkout_moved || ! has_required_version .venv/bin/python; then
    find_python || install_python_with_uv || install_python_with_conda || {
        echo "Install Python $version (or uv, which fetches it), or run: make PYTHON=/path/to/python$version" >&2
        exit 1
    }
    "$python" -m venv --clear --without-pip .venv
fi
pwd -P >.venv/checkout

# `dev` includes `all`.
checksum=$(cat pyproject.toml constraints.txt | cksum)
for marker in .venv/installed-dev ".venv/installed-$extra"; do
    if [ -f "$marker" ] && [ "$(cat "$marker")" = "$checksum" ]; then exit 0; fi
done

echo "Installing into .venv. The first time takes a few minutes and downloads about 3 GB." >&2
rm -f .venv/installed-*
# Debian ships Python without ensurepip. `venv` then names the package that has it.
.venv/bin/python -c 'import pip' 2>/dev/null || .venv/bin/python -m venv .venv
sh scripts/pip_install.sh .venv -c constraints.txt -e ".[$extra]"
echo "$checksum" >".venv/installed-$extra"
