"""Which sends an operator means."""

import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from sidecar.config.units import parse_duration
from sidecar.errors import BadInput

MAX_IDS = 100_000
Reason = Literal["rejected", "exhausted", "not_sent", "expired", "purged", "outcome_unknown"]
Name = Annotated[str, Field(min_length=1, max_length=256)]
_Model = TypeVar("_Model", bound=BaseModel)


def _milliseconds(value: object) -> int:
    if isinstance(value, str):
        with suppress(ValueError):
            moment = datetime.fromisoformat(value.strip())
            return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
        with suppress(ValueError):
            return round((time.time() - parse_duration(value.removesuffix(" ago"))) * 1000)
    raise ValueError('write a time like "2026-07-01T12:00:00Z", or an age like "2h"')


Moment = Annotated[int, BeforeValidator(_milliseconds)]


class Filter(BaseModel):
    """Every condition that is set must hold. An empty one is an error, never "everything"."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    ids: Annotated[list[Name], Field(min_length=1, max_length=MAX_IDS)] | None = None
    route: Name | None = None
    class_name: Name | None = Field(None, alias="class")
    reason: Reason | None = None
    tenant: Name | None = None
    since: Moment | None = None
    until: Moment | None = None
    limit: Annotated[int, Field(ge=1)] | None = None

    def matches(self, fields: Mapping[str, Any], moment: int) -> bool:
        """`fields` are a stored send's; `moment` is the time of it that counts here."""
        wanted = {
            "route": self.route,
            "class": self.class_name,
            "reason": self.reason,
            "tenant": self.tenant,
        }
        return (
            all(value in (None, fields.get(name)) for name, value in wanted.items())
            and (self.since is None or moment >= self.since)
            and (self.until is None or moment < self.until)
        )


class BulkFilter(Filter):
    """For an action, which takes everything only when told to."""

    all: bool = False

    @model_validator(mode="after")
    def _narrows(self) -> Self:
        conditions = Filter.model_fields.keys() - {"limit"}
        if not self.all and not any(getattr(self, name) is not None for name in conditions):
            raise ValueError('Name ids or a filter, or take everything with --all ("all": true).')
        return self


def checked(model: type[_Model], values: object) -> _Model:
    """Raises BadInput, naming the first few problems."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = [
            ": ".join([*map(str, each["loc"]), each["msg"].removeprefix("Value error, ")])
            for each in error.errors(include_input=False, include_url=False)[:5]
        ]
        raise BadInput("\n".join(problems)) from None
