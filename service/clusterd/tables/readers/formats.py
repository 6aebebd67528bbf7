"""Chooses a reader: by the file's own signature, else by its declared type, else by how its text starts."""

import gzip
import io
import re
import zlib
from collections.abc import Callable

from clusterd.errors import UnreadableError, UnsupportedFormatError, quoted
from clusterd.tables.readers.arff import ARFF_START, read_arff
from clusterd.tables.readers.binary import read_arrow, read_npy, read_parquet, too_large
from clusterd.tables.readers.delimited import read_delimited
from clusterd.tables.readers.form import is_form
from clusterd.tables.readers.json_rows import read_json, read_json_lines
from clusterd.tables.readers.options import Hints, Upload
from clusterd.tables.readers.text import as_utf8
from clusterd.tables.readers.workbook import read_workbook

Reader = Callable[[bytes, Hints], Upload]

GZIP = b"\x1f\x8b"
SIGNATURES: dict[bytes, Reader] = {
    b"\x93NUMPY": read_npy,
    b"PAR1": read_parquet,
    b"ARROW1": read_arrow,
    b"\xff\xff\xff\xff": read_arrow,
    b"PK\x03\x04": read_workbook,
    b"\xd0\xcf\x11\xe0": read_workbook,
}
PACKED = (GZIP, *(signature for signature, reader in SIGNATURES.items() if reader is not read_npy))
MEDIA_TYPES: dict[str, Reader] = {
    "application/json": read_json,
    "application/x-ndjson": read_json_lines,
    "application/ndjson": read_json_lines,
    "application/jsonl": read_json_lines,
    "application/x-jsonlines": read_json_lines,
    "application/jsonlines": read_json_lines,
    "text/csv": read_delimited,
    "application/csv": read_delimited,
    "text/tab-separated-values": read_delimited,
    "text/tsv": read_delimited,
    "application/x-npy": read_npy,
    "application/vnd.apache.parquet": read_parquet,
    "application/x-parquet": read_parquet,
    "application/vnd.apache.arrow.file": read_arrow,
    "application/vnd.apache.arrow.stream": read_arrow,
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": read_workbook,
}
# What curl, browsers and Windows send when they do not know; the last is Windows' name for CSV.
UNDECLARED = {
    "",
    "text/plain",
    "text/arff",
    "text/x-arff",
    "application/octet-stream",
    "application/x-www-form-urlencoded",
    "application/gzip",
    "application/vnd.ms-excel",
}
FORMATS = "JSON, JSON Lines, CSV, ARFF, xlsx, Parquet, Arrow IPC or .npy"
_JSON_START = re.compile(rb'\s*(?:\{|\[\s*[\[\]{\d"-])')
_JSON_BELOW = re.compile(rb'(?:```|#|//)[^\n]{0,200}\n\s*[\[{]\s*[\[{"]')
_SECOND_DOCUMENT = re.compile(rb"\s*[\[{][^\r\n]*[\]}][ \t]*[\r\n]\s*[\[{]")


def is_packed(content: bytes, content_type: str) -> bool:
    """Whether a small body, or a file in a small form, could unpack into a large one."""
    if is_form(content_type):
        return any(b"\r\n\r\n" + signature in content for signature in PACKED)
    return content.startswith(PACKED)


def gunzip(content: bytes, max_bytes: int) -> bytes:
    """Unpacks gzip data, and refuses it once it passes the limit."""
    unpacked = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as stream:
            while chunk := stream.read(2**20):
                unpacked.write(chunk)
                # The trailer states the size, which spares unpacking most of a bomb; but it may lie.
                if max(unpacked.tell(), int.from_bytes(content[-4:], "little") * (unpacked.tell() > 2**26)) > max_bytes:
                    raise too_large("The body, once unpacked,", max_bytes)
    except (OSError, EOFError, zlib.error):
        raise UnreadableError("invalid_gzip", "The body is not whole gzip data. Send it with --data-binary.") from None
    return unpacked.getvalue()


def _read_text(content: bytes, hints: Hints) -> Upload:
    if not _JSON_START.match(content):
        content = as_utf8(content, hints.encoding)
        hints = hints.model_copy(update={"encoding": "utf_8"})
    # JSON below a stray line is no table, and its reader says which line is in the way.
    if _JSON_START.match(content) or _JSON_BELOW.match(content):
        return (read_json_lines if _SECOND_DOCUMENT.match(content[: 2**16]) else read_json)(content, hints)
    if b"\0" in content[:4096] or content.lstrip()[:1] == b"<":
        kind = "markup" if content.lstrip()[:1] == b"<" else "binary, or text with NUL bytes in it"
        raise UnsupportedFormatError("unsupported_format", f"The file is {kind}. Send {FORMATS}.")
    if not re.search(b"[\r\n]", content):
        raise UnreadableError(
            "invalid_json",
            "The body is neither JSON nor lines of a table. curl -d drops a file's line breaks: use --data-binary.",
        )
    return read_delimited(content, hints)


def read(content: bytes, media_type: str, hints: Hints) -> Upload:
    """Reads the rows of a file in any format that we take."""
    if media_type not in MEDIA_TYPES and media_type not in UNDECLARED and not content.startswith((GZIP, *SIGNATURES)):
        raise UnsupportedFormatError(
            "unsupported_format", f"Content type {quoted(media_type)} is not one that holds rows. Send {FORMATS}."
        )
    if content.startswith(GZIP):
        content = gunzip(content, hints.max_bytes)
    if not content:
        return Upload(None, {})
    signed = next((reader for signature, reader in SIGNATURES.items() if content.startswith(signature)), None)
    signed = signed or (read_arff if ARFF_START.match(content) else None)
    return (signed or MEDIA_TYPES.get(media_type, _read_text))(content, hints)
