"""The vendors' own SDKs. Only their base URLs differ between the demo's two runs."""

# These SDKs ship no type information.
# mypy: disable-error-code="import-untyped"

import os
import warnings
from collections.abc import Callable

import firebase_admin
from firebase_admin import messaging
from google.oauth2.credentials import Credentials
from python_http_client.exceptions import TooManyRequestsError
from sendgrid import SendGridAPIClient
from sendgrid.helpers.mail import Mail
from twilio.base.exceptions import TwilioRestException
from twilio.rest import Client

from sidecar.demo.workload import Job

_SECRET = "not-a-real-secret"


class Sdks:
    def __init__(self, base_url: Callable[[str], str]) -> None:
        # Each of these would steer an SDK away from the loopback address.
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = "127.0.0.1"
        for name in ("TWILIO_EDGE", "TWILIO_REGION"):
            os.environ.pop(name, None)
        warnings.filterwarnings("ignore", category=DeprecationWarning, message=".*token")

        self._twilio = Client("AC" + "0" * 32, _SECRET)
        self._twilio.api.base_url = base_url("twilio")
        self._sendgrid = SendGridAPIClient(api_key=_SECRET, host=base_url("sendgrid"))
        # firebase-admin has no public setting for this. It reads the URL at an app's first send.
        messaging._MessagingService.FCM_URL = base_url("fcm") + "/v1/projects/{0}/messages:send"
        self._firebase = firebase_admin.initialize_app(
            Credentials(_SECRET),  # type: ignore[no-untyped-call]
            {"projectId": "demo"},
            name=base_url("fcm"),
        )

    def send(self, job: Job) -> bool:
        """False if the SDK raised its throttle error."""
        try:
            self._call(job)
        except (messaging.QuotaExceededError, TooManyRequestsError):
            return False
        except TwilioRestException as error:
            if error.status != 429:
                raise
            return False
        return True

    def _call(self, job: Job) -> None:
        if job.vendor == "twilio":
            self._twilio.messages.create(to=job.to, from_="+15005550006", body=job.text)
        elif job.vendor == "fcm":
            push = messaging.Message(
                token=job.to, notification=messaging.Notification(body=job.text)
            )
            messaging.send(push, app=self._firebase)
        else:
            self._sendgrid.send(Mail("shop@example.com", job.to, "Spring sale", job.text))
