"""Colours of images."""

from functools import partial

from fastapi import APIRouter, Request, Response

from clusterd.api.bodies import body_of
from clusterd.api.openapi import BINARY, takes_file
from clusterd.api.replies import image_reply, json_reply
from clusterd.api.services import services_of
from clusterd.insight.images import Palette
from clusterd.operations.insight import recoloured
from clusterd.schemas.options import ImageOptions

router = APIRouter(tags=["images"])

TAKES_IMAGE = takes_file(ImageOptions, ("image/png", "image/jpeg", "image/webp"))


async def _recolour(request: Request, *, as_image: bool) -> bytes:
    async with body_of(request) as body:
        return await services_of(request).in_process(partial(recoloured, body, as_image))


@router.post("/palette", response_model=Palette, openapi_extra=TAKES_IMAGE)
async def palette(request: Request) -> Response:
    """An image's k main colours. Transparent pixels do not count."""
    return json_reply(await _recolour(request, as_image=False))


@router.post(
    "/quantize", response_class=Response, responses={200: {"content": {"image/png": BINARY}}}, openapi_extra=TAKES_IMAGE
)
async def quantize(request: Request) -> Response:
    """The image in k colours, upright, with its transparency."""
    return image_reply(await _recolour(request, as_image=True), "png")
