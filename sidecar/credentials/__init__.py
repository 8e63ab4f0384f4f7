"""A route's own credentials, applied to each call just before it leaves."""

from .errors import NoCredential
from .signers import Signers

__all__ = ["NoCredential", "Signers"]
