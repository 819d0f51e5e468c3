"""A serving process loads only the libraries that it uses."""

import subprocess
import sys

PROGRAM = """
import sys
from fmn.serve.worker import limit_libraries
limit_libraries()
import fmn.serve.server
print("pandas" in sys.modules)
import pandas
"""


def test_server_does_not_load_pandas_which_stays_importable():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM]).strip() == b"False"
