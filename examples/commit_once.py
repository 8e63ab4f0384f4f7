"""The committer alone: a first commit, a repeat, and a conflict.

Run it with `python examples/commit_once.py`.
"""

import asyncio
import hashlib
import tempfile
from pathlib import Path

from sidecar.runs.contracts import Document, JobError
from sidecar.runs.objects import LocalClient, ObjectCommitter, Store

RENDERED = b"%PDF-1.7 example-rendered-bytes"


async def main(folder: Path) -> None:
    committer = ObjectCommitter({"out": Store("file", LocalClient(folder))})
    for data in (RENDERED, RENDERED, b"%PDF-1.7 other-bytes"):
        document = Document(data, hashlib.sha256(data).hexdigest())
        try:
            receipt = await committer.commit("file://out/2026/inv-1001.pdf", document)
        except JobError as error:
            print(error)
        else:
            print(f"reuse={str(receipt.idempotent_reuse).lower()}, {receipt.size} bytes")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary)))
