"""Multipart forms: one file, and options beside it."""

import sys
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import cast

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from service.errors import InvalidInputError, UnreadableError

MAX_FIELDS = 1000


def is_form(content_type: str) -> bool:
    return content_type.lstrip().lower().startswith("multipart/form-data")


def _broken() -> UnreadableError:
    remedy = "With curl, use -F file=@rows.csv and set no Content-Type."
    return UnreadableError("invalid_form", f"The body is not a whole multipart form. {remedy}")


class Form:
    """Takes a form in pieces. With a `folder`, its file goes there, and stays until `close`."""

    def __init__(self, content_type: str, folder: Path | None = None) -> None:
        self._file: File | Field | None = None
        self._fields: list[tuple[str, str]] = []
        self._has_ended = False
        boundary = parse_options_header(content_type)[1].get(b"boundary")
        config = {"UPLOAD_DIR": folder and str(folder), "MAX_MEMORY_FILE_SIZE": 0 if folder else sys.maxsize}
        try:
            self._parser = FormParser("multipart/form-data", self._add, self._add, self._end, boundary, config=config)
        except FormParserError:
            raise _broken() from None

    def _end(self) -> None:
        self._has_ended = True

    def _add(self, part: Field | File) -> None:
        if isinstance(part, File) or part.field_name in (b"file", b"data"):
            if self._file:
                detail = "The form has several files. Send one; a dataset can take more as parts."
                raise InvalidInputError("invalid_data", detail)
            self._file = part
        elif len(self._fields) < MAX_FIELDS:
            name, value = ((text or b"").decode(errors="replace") for text in (part.field_name, part.value))
            self._fields.append((name, value))
        else:
            detail = f"The form has over {MAX_FIELDS} fields. Send a long list as JSON in one field."
            raise InvalidInputError("invalid_option", detail)

    def writelines(self, pieces: Iterable[bytes]) -> None:
        try:
            for piece in pieces:
                self._parser.write(piece)
        except FormParserError:
            raise _broken() from None

    def parts(self) -> tuple[bytes | Path, list[tuple[str, str]]]:
        """The file, which is empty if there is none, and the other fields."""
        if not self._has_ended:
            raise _broken()
        if not isinstance(self._file, File):
            return (self._file and self._file.value) or b"", self._fields
        if self._file.in_memory:
            return cast("BytesIO", self._file.file_object).getvalue(), self._fields
        return Path(self._file.file_object.name), self._fields

    def close(self) -> None:
        if self._file:
            self._file.close()
        del self._parser  # which holds a file that was cut short
