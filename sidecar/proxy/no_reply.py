"""How a call to a vendor ends without a reply, over either version of HTTP."""


class NoReply(Exception):
    """`cause` is one of a few fixed words, and quotes nothing."""

    def __init__(self, cause: str, *, maybe_sent: bool) -> None:
        super().__init__(cause)
        self.cause = cause
        self.maybe_sent = maybe_sent


class CalledOff(Exception):
    """`may_start` said no, and not a byte was sent."""
