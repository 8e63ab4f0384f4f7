"""The Messages API, under a new JWT for every call."""

import time
from functools import cache, partial

from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import rsa
from vonage import Auth
from vonage_http_client import AuthenticationError, HttpRequestError, RateLimitedError
from vonage_messages import Sms

from sidecar.sandbox.stand_ins.vonage import stand_in
from tests.sdk.driver import Raises
from tests.sdk.drivers.vonage import VonageSms


@cache
def key_pair(name):
    """A private and a public key in PEM: the same pair for the same name."""
    key = rsa.generate_private_key(65537, 2048)
    private = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    public = key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo)
    return private.decode(), public.decode()


class VonageMessages(VonageSms):
    credential = "test-application"
    overloaded = Raises(RateLimitedError, 429, "Rate Limit Hit")
    rejected = Raises(HttpRequestError, 422, "Number barred")
    unauthorised = Raises(AuthenticationError, 401)

    def connect(self, base_url):
        super().connect(base_url)
        private, public = key_pair("application")
        self.monkeypatch.setitem(stand_in.public_keys, self.credential, public)
        auth = Auth(application_id=self.credential, private_key=private)
        # The contract suite waits for longer than the SDK's default of 15 minutes.
        claims = {"exp": int(time.time()) + 3600}
        auth.generate_application_jwt = partial(auth.generate_application_jwt, claims)
        self.use(auth)

    def send(self, to, text, **fields):
        message = Sms(from_="12025550100", to=to[1:], text=text, **fields)
        return self.client.messages.send(message).message_uuid


DRIVER = VonageMessages
