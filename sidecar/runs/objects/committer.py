"""Puts a document at its target once, however often and by however many it is tried."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Self
from urllib.parse import quote

from sidecar.config.settings import ObjectStore
from sidecar.runs.contracts import Document, JobError, Receipt
from sidecar.runs.objects.client import MemoryClient, Store, StoreFailure, sha256_of
from sidecar.runs.objects.cloud import cloud_store
from sidecar.runs.objects.local import MAX_NAME_BYTES, LocalClient
from sidecar.runs.objects.targets import locate

_ATTEMPTS = 5


class ObjectCommitter:
    def __init__(self, stores: Mapping[str, Store]) -> None:
        self.stores = dict(stores)
        self.not_durable = [name for name, store in stores.items() if not store.client.durable]
        self.durable = not self.not_durable

    @classmethod
    def for_stores(cls, stores: Mapping[str, ObjectStore]) -> Self:
        """For the `[stores]` of a config. Touches none of them."""
        return cls({name: _configured(settings) for name, settings in stores.items()})

    def check(self, target: str) -> None:
        store, _ = locate(target, self.stores)
        if store.prepare:
            store.prepare()

    async def commit(self, target: str, document: Document, overwrite: bool = False) -> Receipt:
        store, key = locate(target, self.stores)
        data = document.data
        sha256 = await sha256_of(data)
        if sha256 != document.sha256.lower():
            raise JobError("SPEC-COMMIT-422", "the document's bytes do not have its SHA-256")
        for _ in range(_ATTEMPTS):
            stored = await store.client.digest(key)
            if stored is None:
                if not await store.client.put_if_absent(key, data):
                    continue
            elif stored != sha256:
                if not overwrite:
                    raise JobError(
                        "SPEC-COMMIT-409",
                        "the target holds other bytes, and overwrite is not set",
                        detail=f"{target} has the SHA-256 {stored}; this document has {sha256}",
                    )
                await store.client.put(key, data)
            return Receipt(target, sha256, len(data), idempotent_reuse=stored == sha256)
        raise StoreFailure(
            f"{_ATTEMPTS} times, the store refused to create an object that it then did not have."
        )

    async def link(self, target: str) -> str:
        store, key = locate(target, self.stores)
        if store.link is None:
            raise JobError("SPEC-COMMIT-501", "the target's store gives no links")
        return await store.link(key)


def _configured(settings: ObjectStore) -> Store:
    scheme, _, place = settings.url.partition("://")
    if scheme == "memory":
        store = Store(scheme, MemoryClient(), _links_under(f"memory://{settings.name}"))
    elif scheme == "file":
        folder = Path(place).absolute()
        link = _links_under(folder.as_uri())
        store = Store(scheme, LocalClient(folder), link, max_segment_bytes=MAX_NAME_BYTES)
    else:
        store = cloud_store(settings)
    return replace(store, link=_links_under(settings.public_url)) if settings.public_url else store


def _links_under(base: str) -> Callable[[str], Awaitable[str]]:
    async def link(key: str) -> str:
        return f"{base.removesuffix('/')}/{quote(key)}"

    return link
