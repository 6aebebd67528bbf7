"""The web page and the API's reference. Both are static files that load nothing from any other host."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

FOLDER = Path(__file__).parents[2] / "web"
POLICY = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-cache",
}

router = APIRouter(include_in_schema=False)


@router.get("/")
async def page() -> FileResponse:
    """Serves the web page."""
    return FileResponse(FOLDER / "index.html", headers=POLICY)


@router.get("/docs")
async def reference() -> FileResponse:
    """Serves the API's reference."""
    return FileResponse(FOLDER / "docs.html", headers=POLICY)
