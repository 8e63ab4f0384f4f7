"""Calling vendors: the dispatcher, and the courier that every send goes through."""
