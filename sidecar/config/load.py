"""The one way in: every command loads its config here."""

import os
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from .build import build_settings
from .explain import explain
from .problems import ConfigError, Problem
from .relations import broken_relations, named_tables
from .schema import ConfigFile
from .settings import DEFAULT_CLASS, Settings
from .source import expand, read_toml


def load_settings(path: Path, environ: Mapping[str, str] = os.environ) -> Settings:
    """Raises ConfigError, whose text lists every problem and holds no secret."""
    problems: list[Problem] = []
    document = expand(read_toml(path), environ, problems, ())
    defined = {
        "route": list(named_tables(document, "routes")),
        "class": list(named_tables(document, "classes") | {DEFAULT_CLASS: {}}),
    }
    try:
        file = ConfigFile.model_validate(document, context=defined)
    except ValidationError as invalid:
        # A value that lacks its variable is reported once, for that.
        unfilled = {problem.place for problem in problems}
        problems += [
            explain(error)
            for error in invalid.errors(include_url=False)
            if unfilled.isdisjoint((error["loc"], error["loc"][:-1]))
        ]
    problems += broken_relations(document, environ)
    if problems:
        raise ConfigError(path, list(dict.fromkeys(problems)))
    return build_settings(path, file, environ)
