"""Finds the API key: the configured one, or one generated in the output directory."""

import fcntl
import os
import secrets
from dataclasses import dataclass, field
from pathlib import Path

from fmn.errors import UserError
from fmn.settings.service import ServeSettings

API_KEY_FILE_NAME = "api_key"
_MIN_KEY_LENGTH = 32  # Anyone with a token can test keys against its signature offline.
_OWNER_ONLY_MODE = 0o600


@dataclass(frozen=True)
class ApiKey:
    """The secret `value`, and the `path` of its file if the key was generated."""

    value: str = field(repr=False)
    path: Path | None = None


def load_api_key(settings: ServeSettings, directory: Path) -> ApiKey:
    """Return the key in `settings`, or else the one in `directory`, generated if it is missing."""
    if settings.resolved_api_key is not None:
        api_key = ApiKey(settings.resolved_api_key)
    else:
        path = directory / API_KEY_FILE_NAME
        try:
            api_key = ApiKey(_read_or_generate_key(path), path)
        except OSError as error:
            raise UserError(
                f"Cannot store an API key in {path}: {error.strerror}. "
                "Make that path writable, or set FMN_API_KEY."
            ) from None
    if len(api_key.value) < _MIN_KEY_LENGTH or not api_key.value.isascii():
        raise UserError(
            f"The API key in {api_key.path or 'FMN_API_KEY or serve.api_key'} needs "
            f"{_MIN_KEY_LENGTH} or more ASCII characters. Generate one with: openssl rand -hex 32"
        )
    return api_key


def _read_or_generate_key(path: Path) -> str:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, _OWNER_ONLY_MODE)
    with os.fdopen(descriptor, "r+", encoding="ascii", errors="replace") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # Processes that start together must agree on one key.
        os.fchmod(descriptor, _OWNER_ONLY_MODE)  # A copy of the directory may have lost the mode.
        if not (key := file.read().strip()):
            key = secrets.token_hex(32)
            file.write(f"{key}\n")
            file.flush()
            os.fsync(descriptor)
        return key
