"""Keyed hashes, which let Redis tell recipients and credentials apart without holding them."""

from binascii import b2a_base64
from functools import lru_cache
from hashlib import blake2b

# "/" and ":" separate the parts of a key.
_KEY_SAFE = bytes.maketrans(b"/+", b"_-")
_LABEL_BYTES, _DIGEST_BYTES = 9, 18


class Hasher:
    def __init__(self, key: bytes) -> None:
        self.key = key
        self._labels = blake2b(key=key, digest_size=_LABEL_BYTES, person=b"label")
        self._digests = blake2b(key=key, digest_size=_DIGEST_BYTES, person=b"digest")
        # For what many sends share: accounts, credentials, senders and tenants.
        self.shared_label = lru_cache(maxsize=2048)(self.label)
        self.id = self.label("the id of this key")

    def label(self, text: str) -> str:
        """Short, to name a bucket."""
        state = self._labels.copy()
        state.update(text.encode("utf-8", "surrogatepass"))
        return _spelled(state.digest())

    def digest(self, *parts: bytes) -> str:
        """Long enough that two different sends never meet. Only the last part may vary in size."""
        state = self._digests.copy()
        for part in parts:
            state.update(part)
        return _spelled(state.digest())


def _spelled(digest: bytes) -> str:
    return b2a_base64(digest, newline=False).translate(_KEY_SAFE).decode()
