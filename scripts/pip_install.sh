#!/bin/sh
# Usage: pip_install.sh VENV ARGUMENT... Runs `pip install` with its progress on stderr.
# A package with no wheel for this platform is an error, never a long source build. The packages
# named in --no-binary publish no wheels, and contain nothing to compile.
set -eu
python=$1/bin/python
shift
exec "$python" -m pip install --disable-pip-version-check \
    --only-binary :all: --no-binary jieba,pyspark,pyspark-client "$@" >&2
