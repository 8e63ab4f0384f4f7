"""Vendor adapters. A module here that sets `ADAPTER` is the vendor of that name."""

import importlib
import pkgutil

from .base import Adapter


def adapter_class(vendor: str) -> type[Adapter] | None:
    """The adapter for a vendor name. Only that vendor's module is imported."""
    if vendor not in _modules():
        return None
    found: type[Adapter] | None = getattr(
        importlib.import_module(f"{__name__}.{vendor}"), "ADAPTER", None
    )
    return found


def vendor_names() -> list[str]:
    return [name for name in _modules() if adapter_class(name)]


def _modules() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))
