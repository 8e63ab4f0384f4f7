"""One module a scenario, found by its name."""
