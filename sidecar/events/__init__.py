"""Relays from the event stream to sinks."""
