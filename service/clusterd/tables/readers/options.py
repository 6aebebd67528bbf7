"""What a reader is told, and what it finds."""

import codecs
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BaseModel, Field

from clusterd.core.options import STRICT
from clusterd.tables.lines import Lines
from clusterd.tables.originals import Original
from clusterd.tables.rows import DecimalMark, Rows


def _text_encoding(name: str) -> str:
    try:
        b"a".decode(name, "ignore")
    except (LookupError, ValueError):
        raise ValueError("Input should be a text encoding, such as utf-8 or gb18030") from None
    return codecs.lookup(name).name.replace("-", "_").removesuffix("_sig")


def _one_character(delimiter: str) -> str:
    delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
    if len(delimiter.encode()) != 1 or delimiter in '"\r\n\0':
        raise ValueError("Input should be one character, or tab")
    return delimiter


class FileOptions(BaseModel):
    """How to read a file, where the file alone does not settle it."""

    model_config = STRICT

    encoding: Annotated[str, AfterValidator(_text_encoding)] | None = Field(
        None, description="Of a text file; else detected."
    )
    delimiter: Annotated[str, AfterValidator(_one_character)] | None = Field(
        None, description="One character, or `tab`."
    )
    decimal: DecimalMark | None = Field(None, description="The decimal mark, where 1,234 could be read both ways.")
    sheet: str | int | None = Field(
        None, description="A sheet's name, or its position from 0; else the one with the data."
    )


class Hints(FileOptions):
    """The caller's word on a file, and the limit on its expansion."""

    max_bytes: int


class Upload(NamedTuple):
    """What a reader found."""

    rows: Rows | None
    options: dict[str, Any]  # those that stood beside the rows in JSON
    lines: Lines | None = None
    original: Callable[[], Original] | None = None  # reads the rows as they came; None if `rows` are just that
