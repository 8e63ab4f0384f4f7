"""Settings that are valid, but probably not what their author meant."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from .problems import Problem
from .settings import Address, Limit, Route, Settings

_REACHABLE = "other machines may be able to reach this port."
_CHANNEL_WITH = {"country": "sms", "domain": "email", "segments": "sms"}


def likely_mistakes(settings: Settings) -> list[Problem]:
    found = [
        *_listeners(settings),
        *_shadowed_classes(settings),
        *(problem for route in settings.routes.values() for problem in _route(route, settings)),
        *(problem for limit in settings.limits for problem in _limit(limit, settings)),
    ]
    return list(dict.fromkeys(found))


def _listeners(settings: Settings) -> Iterator[Problem]:
    server = settings.server
    for key, address in (("listen", server.listen), ("admin", server.admin)):
        if not address.is_loopback:
            yield Problem(("server", key), _REACHABLE)
    if settings.redis.url is None and not server.dispatch:
        yield Problem(
            ("server", "dispatch"),
            "with a private Redis, queued sends leave only if another sidecar shares data_dir.",
        )


def _shadowed_classes(settings: Settings) -> Iterator[Problem]:
    first_with = {each.match: name for name, each in reversed(list(settings.classes.items()))}
    for name, send_class in settings.classes.items():
        if send_class.match and (first := first_with[send_class.match]) != name:
            yield Problem(("classes", name, "match"), f"class {first} has it too, and comes first.")
        if send_class.match and send_class.match.text and "\b" in send_class.match.text.pattern:
            yield Problem(
                ("classes", name, "match", "text"),
                r"in double quotes, \b is a backspace. Use 'single quotes'.",
            )


def _route(route: Route, settings: Settings) -> Iterator[Problem]:
    upstream = urlsplit(route.upstream)
    if upstream.scheme == "http" and not Address(upstream.hostname or "", 0).is_loopback:
        yield Problem(("routes", route.name, "upstream"), "http sends credentials unencrypted.")
    if route.listen and not route.listen.is_loopback:
        yield Problem(("routes", route.name, "listen"), _REACHABLE)
    if upstream.netloc == str(settings.server.listen):
        yield Problem(("routes", route.name, "upstream"), "this is sendgate's own address.")
    if not any(route.name in limit.routes for limit in settings.limits):
        yield Problem(("routes", route.name), "no limit applies, so only the vendor slows it.")


def _limit(limit: Limit, settings: Settings) -> Iterator[Problem]:
    place = ("limits", limit.name)
    channels = {settings.routes[name].adapter.channel for name in limit.routes}
    uses = {*limit.per, limit.unit}
    if limit.countries or limit.except_countries:
        uses.add("country")
    for word, channel in _CHANNEL_WITH.items():
        if word in uses and channel not in channels:
            yield Problem(place, f'"{word}" means something only for {channel}: no route here is.')
    narrowed = limit.classes or limit.senders or limit.countries or limit.except_countries
    if limit.amount == 0 and limit.over == "refuse" and not narrowed:
        yield Problem(place, f"blocks every send on {', '.join(sorted(limit.routes))}.")
    if limit.kind == "rate" and limit.over == "refuse" and limit.burst == 1:
        yield Problem(place, "with a burst of 1, the second of two sends at once is refused.")
