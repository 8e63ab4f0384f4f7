"""Every key of the config file.

To add one, declare it here and give the dataclass in settings.py a field of the same name.
"""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from sidecar.vendors.base import Channel, Scope

from . import values as v
from .settings import Dimension


def key(description: str, default: object = None) -> Any:
    """An optional key. Its default is written as it would be in the file."""
    return Field(default, description=description, validate_default=True)


_MOST_WORKERS = 64


class Table(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, hide_input_in_errors=True, defer_build=True
    )


def _few_enough(workers: int) -> int:
    if workers > _MOST_WORKERS:
        raise ValueError(f"must be at most {_MOST_WORKERS}.")
    return workers


class ServerTable(Table):
    listen: v.HostPort = key("Where SDKs connect.", "127.0.0.1:8480")
    admin: v.HostPort = key("Where health, metrics and the JSON API are served.", "127.0.0.1:8481")
    token: v.Text | None = key("A secret that every caller must show.")
    admin_token: v.Text | None = key("A secret for the admin port.")
    tls_cert: v.Text = key("The certificate for routes with tls.", "sendgate.crt")
    tls_key: v.Text = key("Its private key.", "sendgate.key")
    data_dir: v.Text = key("The private Redis's folder, relative to the config file.", ".sendgate")
    dispatch: v.Flag = key("Whether this sidecar also sends from the queue.", True)
    workers: Annotated[v.PositiveCount, AfterValidator(_few_enough)] = key(
        "How many processes serve the ports.", 1
    )
    retention: v.PositiveDuration = key("How long a finished send can be looked up.", "1h")
    dead_letter_retention: v.PositiveDuration = key("How long a dead letter is kept.", "14d")
    max_dead_letters: v.PositiveCount = key("The most that a partition keeps.", 1_000_000)
    shutdown_grace: v.Duration = key("How long sends are still taken after SIGTERM.", "0s")
    max_connections: v.PositiveCount = key("The most open connections from callers.", 4096)
    max_buffered: v.Size = key("The most request bytes held in memory at once.", "256MiB")
    client_timeout: v.PositiveDuration = key(
        "How long a caller may take to send headers or a body, or leave a reply unread.", "30s"
    )
    log_level: v.Choice[Literal["debug", "info", "warning", "error"]] = key(
        "The least severe level that is logged.", "info"
    )


class RedisTable(Table):
    url: v.RedisUrl | None = key("A Redis that sidecars share. Unset, a private one is started.")
    nodes: v.Many[v.HostPort] = key("More Sentinels or Cluster nodes to ask first.", [])
    sentinel_master: v.Text | None = key("The master's name, where url is a Sentinel.")
    sentinel_username: v.Text | None = key("The Sentinels' user, where it is not the one in url.")
    sentinel_password: v.Text | None = key("The Sentinels' password, likewise.")
    durability: v.Choice[Literal["second", "fsync", "replica"]] = key(
        "How safely a send must be stored before it counts as accepted.", "second"
    )
    timeout: v.PositiveDuration = key("How long a Redis call may take.", "900ms")


class EventsTable(Table):
    webhook_url: v.WebhookUrl | None = key("Where each event is posted.")
    webhook_secret: v.WebhookSecret | None = key("The secret that signs those posts.")
    directory: v.Text | None = key("A folder that gets one JSON file for each event.")
    skipped: v.Flag = key("Whether each repeat makes an event too.", False)
    max_backlog: v.PositiveCount = key("The most events that a sink may be behind.", 1_000_000)


class RunsTable(Table):
    window_size: v.PositiveCount = key("How many jobs are read and rendered together.", 32)
    checkpoint_interval: v.PositiveCount = key("How many jobs end between checkpoints.", 100)
    max_outstanding: v.PositiveCount = key("The most jobs that are begun and not final.", 512)
    crash_safe: v.Flag = key("Whether a store that is not durable is refused.", True)
    retention: v.PositiveDuration = key(
        "How long idempotency marks and ended runs are kept.", "90d"
    )
    partition: v.Name = key("The group of Redis keys that holds the runs' state.", "main")


class DocumentsTable(Table):
    templates: v.Text = key("The folder of Typst templates.", "templates")
    sources: v.Text | None = key("The folder that a document's source must be in.")
    fonts: v.Text | None = key("A folder of further fonts.")
    watermark: v.Text | None = key("Text that is stamped on every page.")
    workers: v.PositiveCount | None = key("How many processes render.")
    timeout: v.PositiveDuration = key("How long one document may take to render.", "30s")


class StoreTable(Table):
    url: v.StoreUrl = Field(description="The bucket, container or folder, with any prefix.")
    options: v.Options = key("Settings for the store's client, such as region or endpoint.", {})
    link_ttl: v.PositiveDuration = key("How long a signed link works.", "7d")
    public_url: v.Upstream | None = key("Where its objects are served, for links without signing.")


class HandlingTable(Table):
    """The keys that a route sets and a class can override."""

    dedupe_window: v.Duration | None = key("How long a repeat of a finished send is skipped.")
    key_window: v.Duration = key("The same, for a send with an Idempotency-Key.", "24h")
    hold: v.Duration = key("How long a queued send's caller may wait for the real reply.", "2s")
    stand_in: v.Flag = key("Whether a queued send may be answered with a stand-in id.", True)
    ttl: v.PositiveDuration = key("How long a send may wait in the queue.", "1h")
    max_queue: v.Count = key("The most sends that one class may have queued.", 1_000_000)
    max_queue_bytes: v.Size = key("The most bytes that one class may have queued.", "1GiB")
    max_attempts: v.PositiveCount = key("The most tries of a send that keeps failing.", 8)
    on_unknown: v.Choice[Literal["dead_letter", "resend"]] | None = key(
        "What happens to a send that may have reached the vendor."
    )
    on_redis_down: v.Choice[Literal["refuse", "send"]] = key(
        "What happens to new sends while Redis is away.", "refuse"
    )


class GenericTable(Table):
    channel: v.Choice[Channel] = Field(description="What the vendor sends.")
    path: v.UrlPath = Field(description="The path of a send; * stands for part of a segment.")
    recipient: v.Text = Field(description="The field that holds the recipients.")
    method: v.Choice[Literal["post", "put", "get"]] = key("The method of a send.", "post")
    format: v.Choice[Literal["json", "form"]] = key("How the body is written.", "json")
    separator: v.Text | None = key("What separates several recipients in one value.")
    sender: v.Text | None = key("The field that holds the sender.")
    text: v.Many[v.Text] = key("The fields that hold the message.", [])
    id: v.Text | None = key("The field of a JSON reply that holds the vendor's id.")
    auth_header: v.Name = key("The header that holds the credential.", "Authorization")
    auth_value: v.Text = key("That header under the route's own credentials.", "Bearer {token}")
    throttle_status: v.Many[v.Status] = key("The statuses of a throttle.", [429])
    throttle_text: v.Pattern | None = key("What marks a reply of any status as a throttle.")
    throttle_scope: v.Choice[Scope] = key("What a throttle slows.", "account")
    reject_text: v.Pattern | None = key("What marks a 2xx reply as a refusal.")
    stand_in_status: v.Status = key("The status of a stand-in reply.", 200)
    stand_in_body: v.Text = key("Its body.", '{"id": "{id}"}')
    error_body: v.Text = key("The body of sendgate's own errors.", '{"error": "{message}"}')


class CredentialsTable(Table):
    account: v.Text | None = key("The account or user name that goes with the token.")
    token: v.Secret | None = key("An API key, auth token or password.")
    token_file: v.Text | None = key("A file that holds it.")
    service_account: v.Secret | None = key("The JSON key of a Google service account.")
    service_account_file: v.Text | None = key("A file that holds it.")
    key_id: v.Text | None = key("Apple's id for that key.")
    team_id: v.Text | None = key("The Apple developer team.")
    application_id: v.Text | None = key("The Vonage application.")
    region: v.Text | None = key("The AWS region. Unset, AWS_REGION or AWS_DEFAULT_REGION.")
    access_key: v.Secret | None = key("An AWS access key id. Unset, the standard AWS chain.")
    access_key_file: v.Text | None = key("A file that holds it.")
    secret_key: v.Secret | None = key("Its secret.")
    secret_key_file: v.Text | None = key("A file that holds it.")
    session_token: v.Secret | None = key("Its session token, if it is temporary.")
    session_token_file: v.Text | None = key("A file that holds it.")
    key_file: v.Text | None = key("A file that holds the private key.")
    # Last, because it hides the function `key` from the lines after it.
    key: v.Secret | None = key("The PEM private key that signs APNs or Vonage tokens.")


class RouteTable(HandlingTable):
    vendor: v.Vendor = Field(description="Whose API this route speaks.")
    upstream: v.Upstream | None = key("The vendor's URL, where it is not the usual one.")
    listen: v.HostPort | None = key("A port of its own, with the vendor's native paths.")
    tls: v.Flag = key("Whether that port speaks https.", False)
    mode: v.Choice[Literal["enforce", "observe"]] = key(
        "Whether limits act, or only report.", "enforce"
    )
    tag_callbacks: v.Flag = key("Whether sendgate's id is added to callback data.", False)
    timeout: v.PositiveDuration = key("How long one vendor call may take.", "30s")
    partition: v.Name = key("The group of Redis keys that holds this route's state.", "main")
    max_body: v.Size | None = key("The largest request body.")
    ignore_fields: v.Many[v.Text] = key("Fields that dedupe leaves out, as dotted paths.", [])
    credentials: CredentialsTable | None = key("The route's own, used in place of the caller's.")
    generic: GenericTable | None = key("The API of a generic vendor.")


class MatchTable(Table):
    text: v.Pattern | None = key("A regular expression to search for in the message.")
    routes: v.Some[v.RouteName] | None = key("Only sends on these routes.")
    senders: v.Some[v.Sender] | None = key("Only sends from these senders.")
    countries: v.Some[v.Country] | None = key("Only sends to these countries.")
    tenants: v.Some[v.Text] | None = key("Only sends with one of these Sendgate-Tenant values.")
    tags: v.Some[v.Text] | None = key("Only sends with one of these vendor labels.")


class ClassTable(HandlingTable):
    match: MatchTable | None = key("The conditions that put a send in this class.")
    priority: v.Priority = key("A higher priority leaves the queue first.", 0)
    hours: v.Hours | None = key("When its sends may leave, in the recipient's time.")
    timezone: v.TimeZone = key("The zone of a recipient whose own is not known.", "UTC")


class LimitTable(Table):
    rate: v.Rate | None = key("An even pace.")
    burst: v.PositiveCount = key("How much may go at once before the rate applies.", 1)
    quota: v.Quota | None = key("The most in any window of that length; 0 blocks.")
    concurrency: v.PositiveCount | None = key("The most requests in flight at once.")
    unit: v.Choice[Literal["requests", "messages", "segments"]] = key(
        "What a rate or quota counts.", "messages"
    )
    over: v.Choice[Literal["queue", "refuse", "observe"]] | None = key(
        "What happens to a send that is over the limit."
    )
    per: v.Many[v.Choice[Dimension]] = key("What gets a bucket of its own.", [])
    routes: v.Some[v.RouteName] | None = key("Only sends on these routes.")
    classes: v.Some[v.ClassName] | None = key("Only sends of these classes.")
    senders: v.Some[v.Sender] | None = key("Only sends from these senders.")
    countries: v.Some[v.Country] | None = key("Only sends to these countries.")
    except_countries: v.Some[v.Country] | None = key("Only sends to any other country.")


class ConfigFile(Table):
    server: ServerTable = key("This sidecar.", {})
    redis: RedisTable = key("Where shared state is kept.", {})
    events: EventsTable = key("Where outcomes are reported.", {})
    runs: RunsTable = key("Bulk runs.", {})
    documents: DocumentsTable = key("How runs render.", {})
    stores: dict[v.Name, StoreTable] = key("One table for each place that runs may write.", {})
    routes: dict[v.Name, RouteTable] = key("One table for each base URL.", {})
    classes: dict[v.Name, ClassTable] = key("One table for each kind of message.", {})
    limits: dict[v.Name, LimitTable] = key("One table for each limit.", {})
