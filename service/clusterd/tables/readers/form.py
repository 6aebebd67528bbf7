"""Multipart forms: one file, and options beside it."""

from collections.abc import Iterable
from functools import partial
from io import BytesIO
from typing import BinaryIO

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from clusterd.errors import InvalidInputError, TooLargeError, UnreadableError

MAX_FIELDS, MAX_FIELD_BYTES = 1000, 64 * 2**20


def is_form(content_type: str) -> bool:
    """Tells whether a body is a multipart form."""
    return content_type.lstrip().lower().startswith("multipart/form-data")


def _broken() -> UnreadableError:
    remedy = "With curl, use -F file=@rows.csv and set no Content-Type."
    return UnreadableError("invalid_form", f"The body is not a whole multipart form. {remedy}")


def _extend(text: bytearray, data: bytes, start: int, end: int) -> None:
    text += data[start:end]


class Form:
    """Takes a form in pieces, and writes its file to ours. FormParser's own would linger after a broken form."""

    def __init__(self, content_type: str, file: BinaryIO) -> None:
        if not (boundary := parse_options_header(content_type)[1].get(b"boundary")):
            raise _broken()
        self._file = self._part = file
        self._fields: list[tuple[bytes, BytesIO]] = []
        self._field_bytes = 0
        self._header, self._value, self._disposition = bytearray(), bytearray(), b""
        self._has_file = self._has_ended = False
        try:
            self._parser = MultipartParser(
                boundary,
                {
                    "on_header_field": partial(_extend, self._header),
                    "on_header_value": partial(_extend, self._value),
                    "on_header_end": self._end_header,
                    "on_headers_finished": self._begin_part,
                    "on_part_data": self._write,
                    "on_end": self._end,
                },
            )
        except FormParserError:
            raise _broken() from None

    def _end_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition = bytes(self._value)
        del self._header[:], self._value[:]

    def _begin_part(self) -> None:
        about, self._disposition = parse_options_header(self._disposition)[1], b""
        if b"name" not in about:
            raise _broken()
        if b"filename" in about or about[b"name"] in (b"file", b"data"):
            if self._has_file:
                detail = "The form has several files. Send one; a dataset can take more as parts."
                raise InvalidInputError("invalid_data", detail)
            self._part, self._has_file = self._file, True
        elif len(self._fields) < MAX_FIELDS:
            self._part = value = BytesIO()
            self._fields.append((about[b"name"], value))
        else:
            detail = f"The form has over {MAX_FIELDS} fields. Send a long list as JSON in one field."
            raise InvalidInputError("invalid_option", detail)

    def _write(self, data: bytes, start: int, end: int) -> None:
        self._part.write(memoryview(data)[start:end])
        if self._part is not self._file:
            self._field_bytes += end - start
            if self._field_bytes > MAX_FIELD_BYTES:
                detail = f"The form's options are past {MAX_FIELD_BYTES} bytes. Send long lists as columns of its file."
                raise TooLargeError("body_too_large", detail)

    def _end(self) -> None:
        self._has_ended = True

    def writelines(self, pieces: Iterable[bytes]) -> None:
        try:
            for piece in pieces:
                self._parser.write(piece)
        except FormParserError:
            raise _broken() from None

    def fields(self) -> list[tuple[str, str]]:
        """All but the file, once the form has ended."""
        if not self._has_ended:
            raise _broken()
        return [
            (name.decode(errors="replace"), text.getvalue().decode(errors="replace")) for name, text in self._fields
        ]
