"""The connection to the Redis server that holds one partition."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from typing import Any

from redis import exceptions
from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from sidecar.store.errors import StoreDown, StoreFull, StoreUnusable
from sidecar.store.scripts import Script

Argument = bytes | str | int | float


class NotOpened(Exception):
    """A script found the partition missing, or set up under another hashing key."""


class Link:
    def __init__(self, url: str, timeout: float) -> None:
        self._timeout = timeout
        # redis-py's own retries are off: only calls known to be safe twice may be repeated.
        self._client = Redis.from_pool(
            BlockingConnectionPool.from_url(
                url, retry=Retry(NoBackoff(), 0), max_connections=32, protocol=2
            )
        )

    async def close(self) -> None:
        await self._client.aclose()

    async def run(self, script: Script, keys: Sequence[str], args: Sequence[Argument]) -> Any:
        try:
            return await self.command("EVALSHA", script.sha, len(keys), *keys, *args)
        except exceptions.NoScriptError:
            return await self.command("EVAL", script.source, len(keys), *keys, *args)

    async def command(self, *words: Argument) -> Any:
        """Runs a command that is safe to run twice: a kept connection may turn out to be dead."""
        try:
            async with asyncio.timeout(self._timeout):
                try:
                    return await self._client.execute_command(*words)  # type: ignore[no-untyped-call]
                except exceptions.ConnectionError:
                    return await self._client.execute_command(*words)  # type: ignore[no-untyped-call]
        except exceptions.NoScriptError:
            raise
        except (exceptions.RedisError, OSError) as error:
            raise _translated(error) from None

    async def messages(self, channel: str) -> AsyncIterator[bytes | None]:
        """None once subscribed, then each message, until the connection is lost."""
        try:
            async with self._client.pubsub() as subscription:
                await subscription.subscribe(channel)
                while True:
                    message = await subscription.get_message(timeout=None)
                    if message:
                        yield message["data"] if message["type"] == "message" else None
        except (exceptions.RedisError, OSError) as error:
            raise _translated(error) from None


def _translated(error: Exception) -> Exception:
    if isinstance(error, exceptions.OutOfMemoryError):
        return StoreFull("Redis is full")
    if isinstance(error, exceptions.AuthenticationError | exceptions.NoPermissionError):
        return StoreUnusable(f"Redis refused access: {error}")
    if str(error).startswith("SGOPEN"):
        return NotOpened()
    return StoreDown(f"Redis is unavailable: {str(error) or 'no answer in time'}")
