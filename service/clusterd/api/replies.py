"""The shapes that replies share. Replies are encoded here, not validated again by FastAPI; tests check them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Generic, Literal, TypeVar

from fastapi import Query, Response
from fastapi.responses import StreamingResponse
from typing_extensions import TypedDict

from clusterd.schemas.replies import to_json
from clusterd.tables.writers import CHUNK_BYTES, MEDIA_TYPES, FileFormat

Item = TypeVar("Item")

ImageFormat = Annotated[Literal["svg", "png"], Query(alias="format")]
Limit = Annotated[int, Query(ge=1, le=1000, description="Items in a page.")]
Cursor = Annotated[
    str | None, Query(max_length=128, pattern=r"^[\w.-]*$", description="The `next` of the page before.")
]


class Page(TypedDict, Generic[Item]):
    """Newest first. Pass `next` as `cursor` for the following page; it is null on the last."""

    items: list[Item]
    next: str | None


def json_reply(document: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Returns a reply that holds the document, which may be JSON already."""
    return Response(document if isinstance(document, bytes) else to_json(document), status, headers, "application/json")


def attachment(name: str) -> dict[str, str]:
    """Returns the header that names a download. `name` must be ours, never a caller's."""
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def read_once(draft: Path) -> Iterator[bytes]:
    """Returns a draft's content in pieces. It is removed at once, so that a caller who hangs up leaves nothing."""

    def pieces() -> Iterator[bytes]:
        with draft.open("rb") as file:
            draft.unlink()
            yield b""
            yield from iter(lambda: file.read(CHUNK_BYTES), b"")

    next(opened := pieces())
    return opened


def file_reply(chunks: Iterator[bytes], name: str, file_format: FileFormat) -> Response:
    """Returns a reply that streams a file."""
    return StreamingResponse(chunks, headers=attachment(f"{name}.{file_format}"), media_type=MEDIA_TYPES[file_format])


def image_reply(content: bytes, image_format: str) -> Response:
    """Returns a reply that holds a chart or a picture."""
    # Names in a chart are escaped; the policy also keeps a browser from running anything in one.
    policy = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:"}
    return Response(content, headers=policy, media_type="image/svg+xml" if image_format == "svg" else "image/png")
