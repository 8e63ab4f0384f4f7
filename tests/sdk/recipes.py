"""Runs the very lines that the docs and `sendgate init` print."""

import re
from importlib.resources import files
from urllib.parse import urlsplit


def recipe(vendor, name, base_url):
    """The recipe's text, with the test's port where it has a default one."""
    text = files("sidecar.vendors").joinpath("recipes", vendor, name).read_text(encoding="utf-8")
    return re.sub(r"\b848\d\b", str(urlsplit(base_url).port), text)


def run_recipe(vendor, base_url, name="python.txt", **variables):
    """Gives the variables that the lines leave behind."""
    exec(recipe(vendor, name, base_url), variables)
    return variables
