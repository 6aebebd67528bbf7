"""Stable names for whichever model is current."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel
from typing_extensions import TypedDict

from clusterd.api.bodies import small_json
from clusterd.api.openapi import takes_json
from clusterd.api.problems import declared
from clusterd.api.replies import Cursor, Limit, Page, json_reply
from clusterd.api.services import Owned, services_of
from clusterd.core.options import STRICT
from clusterd.errors import InvalidInputError
from clusterd.schemas.options import Name
from clusterd.storage.queries import Record

router = APIRouter(prefix="/aliases", tags=["aliases"])

AliasName = Annotated[str, Path(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=128)]
ID_LENGTH = 36


class Target(BaseModel):
    """Names the model that an alias should point at."""

    model_config = STRICT

    model_id: Name


class Alias(TypedDict):
    """A stable name, with the model that it points at and the one before."""

    name: str
    model_id: str
    previous_model_id: str | None
    updated_at: str


def _document(record: Record) -> Alias:
    return Alias(
        name=record.name,
        model_id=record.model_id,
        previous_model_id=record.previous_model_id,
        updated_at=record.updated_at,
    )


@router.put("/{name}", response_model=Alias, responses=declared(400, 404, 413), openapi_extra=takes_json(Target))
async def set_alias(name: AliasName, request: Request, catalog: Owned) -> Response:
    """Point an alias at a model, in one step. It then works wherever a model's id does."""
    if name == "import" or (name.startswith("model_") and len(name) == ID_LENGTH):
        raise InvalidInputError(
            "invalid_option", "An alias cannot look like a model's id, or be called import. Choose another name."
        )
    alias = await asyncio.to_thread(catalog.set_alias, name, (await small_json(request, Target)).model_id)
    services_of(request).models.changed()
    return json_reply(_document(alias))


@router.post("/{name}/rollback", response_model=Alias, responses=declared(404, 409))
def roll_back_alias(name: AliasName, request: Request, catalog: Owned) -> Response:
    """Point an alias at the model that it had before."""
    alias = catalog.roll_back_alias(name)
    services_of(request).models.changed()
    return json_reply(_document(alias))


@router.get("", response_model=Page[Alias])
def list_aliases(catalog: Owned, limit: Limit = 100, cursor: Cursor = None) -> Response:
    """List aliases."""
    records, following = catalog.aliases(limit, cursor)
    return json_reply(Page(items=list(map(_document, records)), next=following))


@router.get("/{name}", response_model=Alias, responses=declared(404))
def get_alias(name: AliasName, catalog: Owned) -> Response:
    """Read an alias."""
    return json_reply(_document(catalog.alias(name)))


@router.delete("/{name}", status_code=204, responses=declared(404))
def delete_alias(name: AliasName, request: Request, catalog: Owned) -> None:
    """Delete an alias. Its model stays."""
    catalog.delete_alias(name)
    services_of(request).models.changed()
