"""Requests and replies as bytes, and a sample send for each vendor."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import orjson
from multidict import CIMultiDict

from sidecar.vendors import adapter_class
from sidecar.vendors.base import Reply, Request

NOW = 1_767_323_045.0  # Fri, 02 Jan 2026 03:04:05 GMT


def encoded(body):
    return body if isinstance(body, bytes) else orjson.dumps(body)


def post(target, body=b"", headers=(), method="POST"):
    return Request(method, target, CIMultiDict(headers), encoded(body))


def reply(status, body=b"", headers=()):
    return Reply(status, CIMultiDict(headers), encoded(body))


def identity(send):
    """What the dedupe key is made from."""
    return send.account, orjson.dumps(send.fields, option=orjson.OPT_SORT_KEYS)


@dataclass
class Sample:
    """A valid send. Each one in samples/ gets every test of test_every_vendor.py."""

    vendor: str
    path: str
    fields: dict
    encode: Callable[[dict], bytes] = orjson.dumps

    @property
    def adapter(self):
        return adapter_class(self.vendor)()

    def request(self, fields=None, headers=()):
        return post(self.path, self.encode(self.fields if fields is None else fields), headers)

    def read(self, fields=None, headers=()):
        return self.adapter.read(self.request(fields, headers))


def form(fields):
    return urlencode(fields, doseq=True).encode()


def all_samples():
    paths = sorted((Path(__file__).parent / "samples").glob("*.py"))
    modules = [importlib.import_module(f"tests.vendors.samples.{path.stem}") for path in paths]
    return [
        each for module in modules for each in vars(module).values() if isinstance(each, Sample)
    ]
