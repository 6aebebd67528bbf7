"""Multipart forms: one file, and options beside it."""

from dataclasses import dataclass, field

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from service.errors import InvalidInputError, UnreadableError

MAX_FIELDS = 1000
FILE_FIELDS = (b"file", b"data")


@dataclass
class _Part:
    """The value is a list of views, because the library's own form reader copies a large file three times."""

    headers: list[bytes] = field(default_factory=list)
    value: list[memoryview] = field(default_factory=list)

    def disposition(self) -> dict[bytes, bytes]:
        return next(
            (parse_options_header(header)[1] for header in self.headers if header.lower().startswith(b"form-data")), {}
        )


def _parts(content: bytes, content_type: str) -> list[_Part]:
    parts: list[_Part] = []
    ended: list[bool] = []

    def begin() -> None:
        parts.append(_Part())
        if len(parts) > MAX_FIELDS:
            raise InvalidInputError(
                "invalid_option", f"The form has over {MAX_FIELDS} fields. Send a long list as JSON in one field."
            )

    try:
        parser = MultipartParser(
            parse_options_header(content_type)[1][b"boundary"],
            {
                "on_part_begin": begin,
                "on_header_value": lambda data, start, end: parts[-1].headers.append(data[start:end]),
                "on_part_data": lambda data, start, end: parts[-1].value.append(memoryview(data)[start:end]),
                "on_end": lambda: ended.append(True),
            },
        )
        parser.write(content)
    except (FormParserError, KeyError):
        ended.clear()
    if not ended:
        raise UnreadableError(
            "invalid_form",
            "The body is not a whole multipart form. With curl, use -F file=@rows.csv and set no Content-Type.",
        )
    return parts


def split_form(content: bytes, content_type: str) -> tuple[bytes, list[tuple[str, str]]]:
    """The file, which is empty if there is none, and the other fields."""
    files, fields = [], []
    for part in _parts(content, content_type):
        disposition, value = part.disposition(), b"".join(part.value)
        name = disposition.get(b"name", b"")
        if b"filename" in disposition or name in FILE_FIELDS:
            files.append(value)
        else:
            fields.append((name.decode(errors="replace"), value.decode(errors="replace")))
    if len(files) > 1:
        raise InvalidInputError(
            "invalid_data", "The form has several files. Send one; a dataset can take more as parts."
        )
    return b"".join(files), fields
