"""Routes that a reload removed, kept for as long as they may have sends to dispatch."""

from dataclasses import dataclass, replace

from sidecar.config.settings import Limit, Route, Settings

_LAPSED_LEASE_RETURNS_WITHIN = 15.0


@dataclass(slots=True)
class Draining:
    route: Route
    limits: list[Limit]
    busy_at: float  # when it was last seen with a queue, as a monotonic time

    def is_done(self, now: float, client_timeout: float) -> bool:
        """An empty queue can fill again: from a request still being read, or a failed attempt."""
        return now - self.busy_at > (
            client_timeout + self.route.timeout + _LAPSED_LEASE_RETURNS_WITHIN
        )


def with_draining(settings: Settings, draining: dict[str, Draining]) -> Settings:
    """The settings, plus those routes under their last limits."""
    routes, limits = dict(settings.routes), list(settings.limits)
    for name, removed in draining.items():
        routes[name] = removed.route
        for limit in removed.limits:
            kept = replace(limit, routes=frozenset([name]))
            while any(_would_clash(kept, other) for other in limits):
                kept = replace(kept, name=kept.name + "~")
            limits.append(kept)
    return replace(settings, routes=routes, limits=tuple(limits))


def _would_clash(one: Limit, other: Limit) -> bool:
    """A name and a kind choose the buckets, which two rules can share only on equal terms."""
    same_buckets = (one.name, one.kind) == (other.name, other.kind)
    return same_buckets and replace(one, routes=other.routes) != other
