"""Loaded models, and for a moment what each id or alias stands for, so that /predict rarely waits on storage."""

import asyncio
import threading
from typing import NamedTuple

from cachetools import LRUCache, TTLCache

from clusterd.model.model import Model
from clusterd.storage.artifacts import ArtifactRef, load_model
from clusterd.storage.blobs import DamagedFileError
from clusterd.storage.results import ModelHead
from clusterd.storage.store import Store

# A change made on another replica shows here within this time; one made here shows at once.
FRESH_SECONDS = 0.5
MAX_HEADS = 10_000
BYTES_PER_MODEL = 20_000


class _Entry(NamedTuple):
    model: Model
    size: int


class ModelCache:
    """Keeps the most recently used models, up to `max_bytes`. A model larger than that is kept alone."""

    def __init__(self, store: Store, max_bytes: int) -> None:
        self._store = store
        self._heads: TTLCache[tuple[str, str], ModelHead] = TTLCache(MAX_HEADS, FRESH_SECONDS)
        capacity = max(max_bytes, 1)
        self._models: LRUCache[ArtifactRef, _Entry] = LRUCache(capacity, lambda entry: min(entry.size, capacity))
        self._models_lock = threading.Lock()  # heads need none, since only the event loop reads or adds them

    def changed(self, deleted: ArtifactRef | None = None) -> None:
        """Forgets what ids and aliases stand for, and a deleted model. Call it after any change to either."""
        # A new cache, so that a lookup under way stores its stale answer in the old one.
        self._heads = TTLCache(MAX_HEADS, FRESH_SECONDS)
        if deleted:
            with self._models_lock:
                self._models.pop(deleted, None)

    async def head(self, tenant: str, name: str) -> ModelHead:
        """Returns what a model's id or alias stands for."""
        heads = self._heads
        try:
            return heads[tenant, name]
        except KeyError:
            pass
        head = heads[tenant, name] = await asyncio.to_thread(self._store.catalog(tenant).model_head, name)
        return head

    async def model(self, head: ModelHead) -> Model:
        """Returns the model, from memory or else from its artifact."""
        try:
            with self._models_lock:
                return self._models[head.artifact].model
        except KeyError:
            pass
        return await asyncio.to_thread(self._load, head.artifact)

    def _load(self, ref: ArtifactRef) -> Model:
        try:
            model = load_model(self._store.blobs, ref)
        except DamagedFileError as error:
            raise self._store.diagnose(error) from None

        with self._models_lock:
            self._models[ref] = _Entry(model, ref.size + BYTES_PER_MODEL)
        return model
