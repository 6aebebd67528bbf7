"""Blobs in an S3 bucket, reached through the usual AWS_* variables. No copy stays on this machine."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from itertools import chain
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from clusterd.errors import UnavailableError
from clusterd.storage.blobs import Blobs


@cache
def _bucket(url: str) -> S3Store:
    # Plain HTTP is used only where the endpoint that was configured says so.
    return S3Store.from_url(
        url,
        client_options={"timeout": timedelta(minutes=10), "allow_http": True},
        retry_config={"max_retries": 5, "retry_timeout": timedelta(seconds=20)},
    )


class S3Blobs(Blobs):
    """Stores files in an S3 bucket. Drafts are written on this machine."""

    @contextmanager
    def _reached(self) -> Iterator[S3Store]:
        try:
            yield _bucket(self.location)
        except BaseError as error:
            raise UnavailableError(
                "storage_unavailable",
                "The file store does not answer, or refuses us. Try again; "
                "check CLUSTERD_BLOB_URL and the AWS_* variables.",
            ) from error

    def create(self) -> None:
        """Makes the folder for drafts, and checks that the bucket answers."""
        self.drafts.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._reached() as bucket:
            next(iter(bucket.list(chunk_size=1)), None)

    def keep(self, draft: Path, *, durably: bool = True) -> str:
        """Uploads a draft, which is always durable, and returns its key."""
        with self._reached() as bucket:
            bucket.put(draft.name, draft)
        draft.unlink()
        return draft.name

    def read(self, key: str) -> bytes:
        """Downloads an object's bytes."""
        with self._reached() as bucket:
            return bytes(bucket.get(key).bytes())

    @contextmanager
    def local(self, key: str) -> Iterator[Path]:
        """Yields a downloaded copy, which is removed afterwards."""
        with self.draft("copy", Path(key).suffix) as path:
            with self._reached() as bucket, path.open("wb") as file:
                file.writelines(bucket.get(key).stream())
            yield path
        path.unlink()

    def delete(self, keys: Iterable[str]) -> None:
        """Deletes those of the objects that exist."""
        if doomed := list(keys):
            with self._reached() as bucket:
                bucket.delete(doomed)

    def keys_before(self, moment: float) -> set[str]:
        """Returns the keys of the objects that were written before this Unix time."""
        with self._reached() as bucket:
            items = chain.from_iterable(bucket.list())
            return {item["path"] for item in items if item["last_modified"].timestamp() < moment}
