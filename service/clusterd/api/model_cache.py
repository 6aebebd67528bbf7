"""Loaded models, and for a moment what each id or alias stands for, so that /predict rarely waits on storage."""

import asyncio
import threading
import time
from collections import OrderedDict

from clusterd.model.model import Model
from clusterd.storage.artifacts import ArtifactRef, load_model
from clusterd.storage.blobs import DamagedFileError
from clusterd.storage.results import ModelHead
from clusterd.storage.store import Store

# A change made on another replica shows here within this time; one made here shows at once.
FRESH_SECONDS = 0.5
MOST_HEADS = 10_000
BYTES_PER_MODEL = 20_000


class ModelCache:
    def __init__(self, store: Store, most_bytes: int) -> None:
        self._store, self._most_bytes = store, most_bytes
        self._heads: dict[tuple[str, str], tuple[ModelHead, float]] = {}
        self._models: OrderedDict[ArtifactRef, Model] = OrderedDict()
        self._bytes, self._lock = 0, threading.Lock()

    def changed(self, deleted: ArtifactRef | None = None) -> None:
        """Call after any change to a model or an alias."""
        self._heads = {}  # a new dict, so that a lookup under way stores its stale answer in the old one
        with self._lock:
            if deleted and self._models.pop(deleted, None):
                self._bytes -= deleted.size + BYTES_PER_MODEL

    async def head(self, tenant: str, name: str) -> ModelHead:
        heads, now = self._heads, time.monotonic()
        head, fresh_until = heads.get((tenant, name), (None, 0.0))
        if head is None or now > fresh_until:
            head = await asyncio.to_thread(self._store.catalog(tenant).model_head, name)
            if len(heads) >= MOST_HEADS:
                heads.clear()
            heads[tenant, name] = head, now + FRESH_SECONDS
        return head

    async def model(self, head: ModelHead) -> Model:
        with self._lock:
            if model := self._models.get(head.artifact):
                self._models.move_to_end(head.artifact)
                return model
        return await asyncio.to_thread(self._load, head.artifact)

    def _load(self, ref: ArtifactRef) -> Model:
        try:
            model = load_model(self._store.blobs, ref)
        except DamagedFileError as error:
            raise self._store.diagnose(error) from None
        with self._lock:
            self._bytes += 0 if ref in self._models else ref.size + BYTES_PER_MODEL
            self._models[ref] = model
            while self._bytes > self._most_bytes and len(self._models) > 1:
                self._bytes -= self._models.popitem(last=False)[0].size + BYTES_PER_MODEL
        return model
