"""What an adapter is. It knows one vendor's wire format, and no socket, store or clock.

Times are epoch seconds and durations are seconds.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from multidict import CIMultiDict

Channel = Literal["sms", "push", "email"]
Scope = Literal["account", "sender", "recipient"]


@dataclass(slots=True)
class Request:
    """A call in the vendor's own terms. Never changed in place: use `dataclasses.replace`."""

    method: str
    target: str  # the vendor's native path and query, still percent-encoded
    headers: CIMultiDict[str]
    body: bytes  # as it arrived, so possibly compressed

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def query(self) -> str:
        return self.target.partition("?")[2]


@dataclass(slots=True)
class Reply:
    status: int
    headers: CIMultiDict[str]
    body: bytes


@dataclass(slots=True)
class Recipient:
    """One message to one address, which is normalised so that its spellings share limits."""

    address: str  # a phone is "+digits", after any channel prefix such as "whatsapp:"
    kind: Literal["phone", "email", "device"]
    segments: int = 1


@dataclass(slots=True)
class Send:
    """What a request asks the vendor to deliver."""

    account: str  # whom the vendor meters; may be a secret, and is stored only as a keyed hash
    credential: str  # differs between credentials that the vendor could refuse separately
    sender: str  # the messaging service or pool, else the normalised from address, else ""
    recipients: list[Recipient]  # never empty
    fields: dict[str, Any]  # JSON values: all that makes this send itself, nothing volatile
    text: str = ""  # what a class's `match.text` is searched in
    tags: tuple[str, ...] = ()
    ttl: float | None = None  # the vendor's own relative time to live; 0 is now or never
    expires_at: float | None = None  # the same, where the vendor takes a moment
    allows_stand_in: bool = True
    dedupe_window: float | None = None  # a default that suits this kind of send better


class Unreadable(Exception):
    """A call to a send endpoint that cannot be parsed. The message never quotes the call."""


class TooLarge(Exception):
    """A body that inflates or nests past a stated limit."""


@dataclass(frozen=True, slots=True)
class Accepted:
    ids: tuple[str, ...] = ()  # the vendor's ids, in the order of the request's items


@dataclass(frozen=True, slots=True)
class Rejected:
    """The vendor will never take this send."""

    code: str = ""  # here and below: the vendor's error code, never its free text


@dataclass(frozen=True, slots=True)
class Unauthorised:
    """The vendor refused the credential, so the send may go under a working one."""

    code: str = ""


@dataclass(frozen=True, slots=True)
class Throttled:
    scope: Scope = "account"
    wait: float | None = None  # None: the vendor did not say
    code: str = ""
    may_be_wider: bool = False  # the scope is a guess: several in a row mean the account


@dataclass(frozen=True, slots=True)
class NotSent:
    """A passing failure that provably delivered nothing."""

    code: str = ""
    wait: float | None = None


@dataclass(frozen=True, slots=True)
class Unknown:
    """The vendor may or may not have taken the send."""

    code: str = ""
    wait: float | None = None


Verdict = Accepted | Rejected | Unauthorised | Throttled | NotSent | Unknown


@dataclass(frozen=True, slots=True)
class Problem:
    """An error of sendgate's own, for the adapter to word as its vendor would.

    Status 429 stands for the vendor's throttle error, whatever status that really has, and
    503 for its "try again". Any other 4xx must read as permanent to the vendor's SDK.
    """

    status: int
    message: str
    retry_after: float | None = None


@dataclass(frozen=True, slots=True)
class Lookup:
    """A call that names sends by id."""

    account: str  # as in `Send.account`
    ids: tuple[str, ...]  # as the caller wrote them


@dataclass(frozen=True, slots=True)
class Standing:
    """What is known of the send behind a stand-in id."""

    state: Literal["waiting", "sent", "failed"]
    created_at: float
    vendor_id: str | None = None
    reason: str | None = None  # why it failed
    send: Send | None = None  # gone once the send is committed or returned


class Adapter(ABC):
    """One vendor. Stateless, so one instance serves every request of a route."""

    channel: ClassVar[Channel]
    upstream: ClassVar[str]  # the vendor's real origin

    @abstractmethod
    def read(self, request: Request) -> Send | None:
        """The send in a request, or None if it sends nothing. Raises Unreadable or TooLarge."""

    @abstractmethod
    def judge(self, request: Request, reply: Reply, now: float) -> Verdict:
        """What the vendor's reply means. Never raises, whatever either body holds."""

    @abstractmethod
    def stand_in(self, request: Request, send: Send, send_id: str, now: float) -> Reply:
        """A success reply for a queued send, with ids made from `send_id` (see ids.py)."""

    @abstractmethod
    def error(self, request: Request, problem: Problem, now: float) -> Reply:
        """The problem in the vendor's error shape. The request's body may be unread or bad."""

    def aged(self, request: Request, waited: float) -> Request:
        """The request with `waited` taken off its relative time to live, if it has one."""
        return request

    def lookup(self, request: Request) -> Lookup | None:
        """The ids that a call which sends nothing asks about, if any."""
        return None

    def with_real_ids(self, request: Request, known: dict[str, Standing]) -> Request | None:
        """The look-up as the vendor should get it, or None if it has nothing to tell.

        `known` maps each stand-in id in the request to its standing.
        """
        return request

    def answer_lookup(
        self, request: Request, known: dict[str, Standing], reply: Reply | None, now: float
    ) -> Reply:
        """The caller's answer, given the vendor's reply to `with_real_ids`, if it was asked."""
        return reply or self.error(request, Problem(404, "sendgate: no such send"), now)
