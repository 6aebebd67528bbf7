"""The one way in for rows: a request's bytes, query and form, to checked options and typed rows."""

import re
from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl

import numpy as np
from pydantic import BaseModel

from clusterd.core.arrays import Floats
from clusterd.core.run import Run
from clusterd.errors import InvalidInputError, quoted
from clusterd.preprocess.options import PreprocessOptions
from clusterd.schemas.options import DatasetOptions, DriftOptions, PredictOptions
from clusterd.schemas.validation import from_text, validated
from clusterd.storage.blobs import Blobs
from clusterd.storage.row_files import SENT_SUFFIX, Origin, record_of
from clusterd.storage.row_source import RowSource
from clusterd.tables.lines import citing_lines
from clusterd.tables.readers.form import Form, is_form
from clusterd.tables.readers.formats import gunzip, read
from clusterd.tables.readers.options import FileOptions, Hints, Upload
from clusterd.tables.rows import Rows, Table, require_finite

Options = TypeVar("Options", bound=FileOptions)
Pairs = list[tuple[str, str]]

URL_ENCODED = "application/x-www-form-urlencoded"
# curl declares that type for any body, so a file or JSON must not be taken for fields.
_FIELDS = re.compile(rb"\w+=[^\r\n]*")


@dataclass(frozen=True)
class Body:
    """A request, with nothing of HTTP left in it. One that `is_large` is read in a process of its own."""

    content: bytes | Path
    content_type: str
    gzipped: bool
    query: Pairs
    max_bytes: int
    is_large: bool = False

    def opened(self) -> tuple[bytes, str, Pairs]:
        """Returns the file, its media type, and the options that came beside it."""
        content = self.content if isinstance(self.content, bytes) else self.content.read_bytes()
        content = gunzip(content, self.max_bytes) if self.gzipped else content
        if self.content_type.lower().startswith(URL_ENCODED) and _FIELDS.fullmatch(content):
            return b"", "", self.query + parse_qsl(content.decode(errors="replace"), keep_blank_values=True)
        if not is_form(self.content_type):
            return content, self.content_type.partition(";")[0].strip().lower(), self.query
        form = Form(self.content_type, file := BytesIO())
        form.writelines([content])
        return self.of_form(form, file.getvalue()).opened()

    def of_form(self, form: Form, file: bytes | Path) -> "Body":
        """Returns the form's file without its declared type, which browsers only guess from its name."""
        return replace(self, content=file, content_type="", gzipped=False, query=self.query + form.fields())


class _File(NamedTuple):
    content: bytes
    media_type: str
    hints: Hints


def options_from(pairs: Pairs, model: type[BaseModel]) -> dict[str, Any]:
    """Returns the options that a query or a form spells as text."""
    texts = defaultdict(list)
    for name, text in pairs:
        texts[name].append(text)
    # A web form sends its empty fields too. An empty list of markers means something, though.
    return {
        name: from_text(model, name, values)
        for name, values in texts.items()
        if any(values) or name == "missing_values"
    }


def _check_matrix(matrix: Floats, options: FileOptions) -> None:
    """Refuses numbers that cannot be clustered. A missing one passes if an option or a model may deal with it."""
    missing = vars(options).get("missing")
    if missing in ("impute", "drop", "keep"):
        return
    try:
        require_finite(matrix, takes_missing=isinstance(options, PreprocessOptions))
    except InvalidInputError:
        inherits_missing = missing is None and vars(options).get("previous_model")
        if not (inherits_missing or isinstance(options, PredictOptions | DriftOptions)):
            raise
        require_finite(np.where(np.isnan(matrix), 0, matrix))


@cache
def _plain_hints(max_bytes: int) -> Hints:
    return Hints(max_bytes=max_bytes)


def _read(body: Body, model: type[Options]) -> tuple[Options, Upload, _File]:
    content, media_type, pairs = body.opened()
    values, hints = {}, _plain_hints(body.max_bytes)
    if pairs:
        values = options_from(pairs, model)
        of_file = validated(FileOptions, {name: values[name] for name in FileOptions.model_fields if name in values})
        hints = Hints(max_bytes=body.max_bytes, **vars(of_file))
    upload = read(content, media_type, hints)

    rows, beside = upload.rows, upload.options
    if values and (clashes := [name for name in values if beside.get(name, values[name]) != values[name]]):
        raise InvalidInputError(
            "invalid_option", f"{quoted(clashes[0])} has one value in the body and another beside it. Give it once."
        )
    options = validated(model, beside | values)
    has_dataset = vars(options).get("dataset_id") is not None
    if has_dataset and rows is not None:
        raise InvalidInputError("invalid_data", "Send rows or a dataset_id, not both.")
    if not has_dataset and rows is None:
        raise InvalidInputError("no_rows", "The request has no rows. Send data, a file or a dataset_id.")
    if rows is not None and not isinstance(rows, Table):
        with citing_lines([(len(rows), upload.lines)]) if upload.lines else nullcontext():
            _check_matrix(rows, options)
    return options, upload, _File(content, media_type, hints)


def read_body(body: Body, model: type[Options]) -> tuple[Options, Rows | None]:
    """Returns a request's checked options, and its rows unless it names a dataset."""
    options, upload, _ = _read(body, model)
    return options, upload.rows


def _gives_rows_back(options: FileOptions) -> bool:
    """Whether the rows may be asked for as they came: by this request, or later from a dataset or a part of one."""
    if isinstance(options, PredictOptions):
        return "rows" in options.include
    return type(options) in (DatasetOptions, FileOptions)


def _drafted_file(body: Body, content: bytes, blobs: Blobs) -> Path:
    """Returns the file as a draft. One that is on the disk already only changes its name."""
    with blobs.draft("rows", SENT_SUFFIX) as draft:
        if isinstance(body.content, Path) and not body.gzipped:
            return body.content.rename(draft)
        draft.write_bytes(content)
        return draft


def receive(body: Body, model: type[Options], blobs: Blobs, run: Run) -> tuple[Options, RowSource | None]:
    """Returns a request's options and the source of its rows. Those of a large body go back as files."""
    options, upload, file = _read(body, model)
    if upload.rows is None:
        return options, None

    origin = Origin(lines=upload.lines) if upload.lines else Origin()
    keeps_file = upload.original is not None and _gives_rows_back(options)
    if keeps_file:
        origin |= Origin(media_type=file.media_type, options=file.hints.model_dump(exclude={"max_bytes"}))
    source = RowSource(record_of(upload.rows), upload.rows, origin=origin, sent=file.content if keeps_file else None)
    if not body.is_large:
        return options, source

    source = source.drafted(blobs)
    try:
        return options, replace(source, sent=_drafted_file(body, file.content, blobs)) if keeps_file else source
    except BaseException:
        for draft in source.drafts:
            draft.unlink()
        raise
