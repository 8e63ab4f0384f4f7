import asyncio
from concurrent.futures import ThreadPoolExecutor

from aioapns import NotificationRequest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sidecar.sandbox.stand_ins.apns import trust
from tests.sdk.driver import Driver, ErrorResult, Raises
from tests.sdk.recipes import run_recipe


def trusted_key(key_id):
    """A new private key, which the stand-in accepts under this id."""
    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    trust(key_id, public)
    pkcs8 = serialization.PrivateFormat.PKCS8
    return key.private_bytes(pem, pkcs8, serialization.NoEncryption()).decode()


class Apns(Driver):
    recipients = ("a1" * 32, "b2" * 32)
    credential = "CALLERKEY0"
    overloaded = Raises(ErrorResult, 429, "TooManyRequests")
    forbidden = Raises(ErrorResult, 403, "Forbidden")
    rejected = Raises(ErrorResult, 410, "Unregistered")
    unauthorised = Raises(ErrorResult, 403, "InvalidProviderToken")
    gives_id = False  # the SDK makes the id itself
    shows_reason = False

    def toml(self, box):
        return f'{super().toml(box)}\nlisten = "127.0.0.1:0"'

    def base_url(self, gate):
        return gate.running.route_urls[self.route]

    def connect(self, base_url):
        async def make_client():
            names = {"key_id": self.credential, "team_id": "TESTTEAM00", "topic": "com.example.app"}
            key = trusted_key(self.credential)
            return run_recipe("apns", base_url, signing_key=key, **names)["client"]

        self.runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self.client = self.runner.run(make_client())
        # A second try would hide a reply that the SDK could not match to its request.
        self.client.pool.max_connection_attempts = 1
        self.cleanup.callback(self._close)

    def _close(self):
        self.client.pool.close()
        with ThreadPoolExecutor() as thread:  # the test's own loop may be running in this one
            thread.submit(self.runner.close).result()

    def send(self, to, text):
        request = NotificationRequest(to, {"aps": {"alert": text}})
        result = self.runner.run(self.client.send_notification(request))
        if not result.is_successful:
            raise ErrorResult(int(result.status), result.description)


DRIVER = Apns
