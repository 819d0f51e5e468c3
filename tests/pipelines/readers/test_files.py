"""Tests of log file discovery."""

import pytest

from fmn.errors import UserError
from fmn_pipelines.readers.files import find_files


def test_find_files_rejects_uri_with_options():
    with pytest.raises(UserError, match="cannot use the options"):
        find_files(["mock://logs/day?endpoint_override=minio"])
