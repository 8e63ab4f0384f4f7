"""Breaks sidecars, Redis and the vendor under load, and checks the promises: docs/faults.md."""
