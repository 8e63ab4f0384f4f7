"""Stores each document once: in S3, GCS, Azure, a local folder or memory."""

from sidecar.runs.objects.client import MemoryClient, ObjectClient, Store, StoreFailure
from sidecar.runs.objects.committer import ObjectCommitter
from sidecar.runs.objects.local import LocalClient

__all__ = [
    "LocalClient",
    "MemoryClient",
    "ObjectClient",
    "ObjectCommitter",
    "Store",
    "StoreFailure",
]
