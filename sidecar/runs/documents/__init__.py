"""Turns a job's document into bytes: a Typst template or an existing file, with any watermark."""

from sidecar.runs.documents.engine import TypstEngine

__all__ = ["TypstEngine"]
