"""A model's file: a versioned dict of builtins and plain arrays, which loads with NumPy and joblib alone."""

import hashlib
import io
from pathlib import Path
from typing import Any, NamedTuple

import joblib

from clusterd.errors import InternalError
from clusterd.model.model import Model
from clusterd.model.stored import HEADER, VERSION, read_model, upgraded
from clusterd.storage.blobs import Blobs, DamagedFileError


class ArtifactRef(NamedTuple):
    """Names a stored file, with the digest and the size that it must have."""

    key: str
    sha256: str
    size: int


def dumps(content: dict[str, Any]) -> memoryview:
    """Returns the bytes of an artifact with this content."""
    buffer = io.BytesIO()
    joblib.dump(HEADER | content, buffer)
    return buffer.getbuffer()


def save(blobs: Blobs, content: dict[str, Any]) -> ArtifactRef:
    """Writes an artifact durably, and returns its reference."""
    data = dumps(content)
    with blobs.draft("model", ".joblib") as draft:
        draft.write_bytes(data)
        return ArtifactRef(blobs.keep(draft), hashlib.sha256(data).hexdigest(), len(data))


def _check(ref: ArtifactRef, sha256: str) -> None:
    if sha256 != ref.sha256:
        raise DamagedFileError(
            "artifact_damaged",
            f"The model's artifact, {ref.key}, is damaged or missing. "
            "Restore it from a backup, or fit the model again.",
            ref.key,
        )


def check_file(ref: ArtifactRef, path: Path) -> None:
    """Refuses a copy that does not match the artifact's digest."""
    with path.open("rb") as file:
        _check(ref, hashlib.file_digest(file, "sha256").hexdigest())


def load(blobs: Blobs, ref: ArtifactRef) -> dict[str, Any]:
    """Unpickles only the very bytes that match the database's digest."""
    try:
        data = blobs.read(ref.key)
    except FileNotFoundError:
        data = b""
    _check(ref, hashlib.sha256(data).hexdigest())
    content: dict[str, Any] = joblib.load(io.BytesIO(data))
    if content["version"] > VERSION:
        raise InternalError("artifact_too_new", "A later version of clusterd wrote this model. Upgrade this server.")
    return content


def load_model(blobs: Blobs, ref: ArtifactRef) -> Model:
    """Reads a model from its artifact, of this or any earlier version."""
    return read_model(upgraded(load(blobs, ref)))
