"""Bulk runs: a stream of jobs to documents and sends, resumable after any crash."""
