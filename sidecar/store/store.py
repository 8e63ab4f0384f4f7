"""Opens every partition that the settings name."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from sidecar.config.settings import Route, Settings
from sidecar.errors import BadInput
from sidecar.metrics import Metrics
from sidecar.store.link import Link
from sidecar.store.partition import Partition
from sidecar.store.private import PrivateRedis
from sidecar.store.records import Stored
from sidecar.store.scripts import Scripts
from sidecar.store.sealing import load_keyring
from sidecar.store.session import Session, anchor_key
from sidecar.tasks import Tasks
from sidecar.vendors.ids import parse_stand_in


class Store:
    def __init__(self, partitions: Mapping[str, Partition]) -> None:
        self.partitions = partitions

    def of(self, route: Route) -> Partition:
        return self.partitions[route.partition]

    async def find(self, any_id: str) -> tuple[Partition, Stored] | None:
        """A send by sendgate's id, a stand-in id or the vendor's id."""
        stand_in = parse_stand_in(any_id)
        ids = [stand_in[0], any_id] if stand_in else [any_id]
        for partition in self.partitions.values():
            for stored in await partition.show(ids, with_payloads=True):
                if stored:
                    return partition, stored
        return None


@asynccontextmanager
async def open_store(
    settings: Settings,
    metrics: Metrics,
    environ: Mapping[str, str] = os.environ,
    scripts: Scripts | None = None,
) -> AsyncIterator[Store]:
    url = settings.redis.url
    private_dir = None if url else _made(settings.server.data_dir)
    keyring = load_keyring(environ, private_dir)
    scripts = Scripts() if scripts is None else scripts
    async with AsyncExitStack() as stack:
        if url is None:
            private = PrivateRedis(settings.server.data_dir, settings.redis.durability)
            url = (await stack.enter_async_context(private)).url
            supervision = Tasks()
            stack.push_async_callback(supervision.cancel)
            supervision.start(private.supervise())
        partitions = {}
        for name in settings.partitions:
            link = Link(url, settings.redis, anchor_key(name))
            stack.push_async_callback(link.close)
            session = Session(name, link, settings, keyring, metrics, scripts)
            await session.open()
            partitions[name] = Partition(session)
        yield Store(partitions)


def _made(data_dir: Path) -> Path:
    try:
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"server.data_dir: cannot make {data_dir}: {error.strerror}") from None
    if not os.access(data_dir, os.W_OK):
        raise BadInput(f"server.data_dir: cannot write in {data_dir}")
    return data_dir
