"""Multipart forms: one file, and options beside it."""

import sys
from io import BytesIO
from typing import IO, cast

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from service.errors import InvalidInputError, UnreadableError

MAX_FIELDS = 1000
CHUNK_BYTES = 2**18


def split_form(stream: IO[bytes], content_type: str) -> tuple[bytes, list[tuple[str, str]]]:
    """The file, which is empty if there is none, and the other fields."""
    files: list[bytes] = []
    fields: list[tuple[str, str]] = []
    ended: list[bool] = []

    def add(part: Field | File) -> None:
        if isinstance(part, File):
            files.append(cast("BytesIO", part.file_object).getvalue())
        elif part.field_name in (b"file", b"data"):
            files.append(part.value or b"")
        else:
            fields.append(
                ((part.field_name or b"").decode(errors="replace"), (part.value or b"").decode(errors="replace"))
            )
        if len(files) > 1:
            raise InvalidInputError(
                "invalid_data", "The form has several files. Send one; a dataset can take more as parts."
            )
        if len(fields) > MAX_FIELDS:
            raise InvalidInputError(
                "invalid_option", f"The form has over {MAX_FIELDS} fields. Send a long list as JSON in one field."
            )

    try:
        boundary = parse_options_header(content_type)[1].get(b"boundary")
        parser = FormParser(
            "multipart/form-data",
            add,
            add,
            lambda: ended.append(True),
            boundary,
            config={"MAX_MEMORY_FILE_SIZE": sys.maxsize},
        )
        while chunk := stream.read(CHUNK_BYTES):
            parser.write(chunk)
    except FormParserError:
        ended.clear()
    if not ended:
        raise UnreadableError(
            "invalid_form",
            "The body is not a whole multipart form. With curl, use -F file=@rows.csv and set no Content-Type.",
        )
    return b"".join(files), fields
