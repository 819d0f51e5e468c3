"""Follows edits to a rule file, and falls back on its last valid version if an edit breaks it."""

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from fmn.errors import UserError
from fmn.storage.atomic_write import replace_bytes

LAST_VALID_DIRECTORY = ".last-valid-rules"

logger = logging.getLogger(__name__)
_open_files: WeakValueDictionary[Path, RuleFile[Any]] = WeakValueDictionary()


class RuleFile[T]:
    """The `rules` that `parse` reads from `path`, or None if it is absent and not `is_required`.

    The last valid content is kept at `backup_path`, for processes that start while `path` is
    invalid. Without a backup, an invalid file raises `UserError`.
    """

    def __init__(
        self, path: Path, backup_path: Path, parse: Callable[[str], T], is_required: bool
    ) -> None:
        self._path, self._backup_path = path, backup_path
        self._path_text = str(path)
        self._parse, self._is_required = parse, is_required
        self._version = self._get_version()
        self.rules: T | None = None
        try:
            self._load_rules()
        except (OSError, ValueError) as error:
            try:
                backup = backup_path.read_bytes()
                self.rules = self._parse(decode_rules(backup)) if backup else None
            except OSError, ValueError:
                raise UserError(
                    f"Cannot use {path}: {error}. There is no earlier valid version to fall back "
                    "on, so correct the file first."
                ) from None
            self._log_fallback(error)

    def refresh(self) -> None:
        """Load the file again if it has changed. If it is invalid, log that and keep `rules`."""
        if (version := self._get_version()) == self._version:
            return
        self._version = version
        try:
            self._load_rules()
        except (OSError, ValueError) as error:
            self._log_fallback(error)
            if self.rules is None:
                self._save_backup(b"")  # so that a restarted worker agrees with this one

    def _load_rules(self) -> None:
        try:
            content = self._path.read_bytes()
        except FileNotFoundError:
            if self._is_required:
                raise
            self.rules = None
            with suppress(OSError):
                self._backup_path.unlink()
        else:
            self.rules = self._parse(decode_rules(content))
            self._save_backup(content)

    def _save_backup(self, content: bytes) -> None:
        try:
            if not self._backup_path.exists() or self._backup_path.read_bytes() != content:
                replace_bytes(self._backup_path, content)
        except OSError as error:
            logger.warning("Cannot save the last valid version of %s: %s", self._path, error)

    def _log_fallback(self, error: Exception) -> None:
        logger.error("Cannot use %s: %s. The last valid rules stay in force.", self._path, error)

    def _get_version(self) -> tuple[int, ...] | None:
        # Most rule files do not exist, and an exception costs more than this check.
        if not os.access(self._path_text, os.F_OK):
            return None
        try:
            status = os.stat(self._path_text)  # noqa: PTH116
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def decode_rules(content: bytes) -> str:
    """Return `content` as text with Unix line ends. Raises `ValueError` if it is not UTF-8."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line_number} is not UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_rule_file[T](path: Path, parse: Callable[[str], T]) -> T:
    """Return what `parse` reads from `path`. Raises `UserError` with each of its errors."""
    try:
        return parse(decode_rules(path.read_bytes()))
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot use {path}: {error}") from None


def open_rule_file[T](
    default_path: Path, configured_path: Path | None, parse: Callable[[str], T]
) -> RuleFile[T]:
    """Open `configured_path`, or else the optional `default_path` in the output directory.

    The releases that a process has open share one instance, so a rollback keeps the rules in force.
    """
    backup_name = default_path.name
    if configured_path:
        backup_name += f".{hashlib.sha256(bytes(configured_path)).hexdigest()[:16]}"
    backup_path = default_path.absolute().parent / LAST_VALID_DIRECTORY / backup_name
    if rule_file := _open_files.get(backup_path):
        rule_file.refresh()
    else:
        path = configured_path or default_path
        rule_file = RuleFile(path, backup_path, parse, is_required=configured_path is not None)
        _open_files[backup_path] = rule_file
    return rule_file
