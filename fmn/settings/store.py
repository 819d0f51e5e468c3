"""The file in which an output directory stores its user's choices."""

from pydantic import BaseModel, Field, ValidationError

from fmn.errors import UserError
from fmn.settings.choices import Choices
from fmn.storage.atomic_write import replace_text
from fmn.storage.output_layout import OutputLayout

SETTINGS_FILE = "fmn-settings.json"
_FORMAT_VERSION = 1


class StoredSettings(BaseModel):
    """The content of `SETTINGS_FILE`."""

    format_version: int = Field(_FORMAT_VERSION, le=_FORMAT_VERSION)
    choices: Choices = Choices()
    refused_choices: dict[str, Choices] = {}
    """By release name, changed choices that the gate refused. Promoting the release adopts them."""


def read_stored_settings(output_directory: OutputLayout) -> StoredSettings | None:
    """Return the settings file of `output_directory`, or None if it has none."""
    path = output_directory.root / SETTINGS_FILE
    try:
        return StoredSettings.model_validate_json(path.read_bytes())
    except FileNotFoundError, NotADirectoryError:
        return None
    except ValidationError as error:
        raise UserError(
            f"{path} is damaged, or from a newer version. Delete it to take the settings of the "
            f"active release instead. {error}"
        ) from None


def write_stored_settings(output_directory: OutputLayout, stored: StoredSettings) -> None:
    """Atomically replace the settings file of `output_directory` with `stored`."""
    replace_text(output_directory.root / SETTINGS_FILE, stored.model_dump_json(indent=2) + "\n")
