import firebase_admin
from firebase_admin import exceptions, messaging
from google.oauth2.credentials import Credentials
from urllib3.util import Retry

from tests.sdk.driver import Driver, Raises
from tests.sdk.recipes import run_recipe


class Fcm(Driver):
    recipients = ("device-1", "device-2")
    overloaded = Raises(messaging.QuotaExceededError, 429)
    forbidden = Raises(exceptions.PermissionDeniedError, 403)
    rejected = Raises(messaging.UnregisteredError, 404, "entity was not found")
    unauthorised = Raises(exceptions.UnauthenticatedError, 401, "invalid authentication")

    def toml(self, box):
        # Under the caller's own token, no send could wait for more than 225 s.
        return f'{super().toml(box)}\ncredentials.token = "{self.credential}"'

    def connect(self, base_url):
        service = messaging._MessagingService
        self.cleanup.callback(setattr, service, "FCM_URL", service.FCM_URL)
        run_recipe("fcm", base_url)
        # Before it raises, the SDK sleeps out a 429's Retry-After and tries again, four times.
        self.monkeypatch.setattr(Retry, "sleep", lambda retry, response=None: None)
        # On a 401 the SDK refreshes its token and tries again.
        token = Credentials("callers-token")
        self.monkeypatch.setattr(token, "refresh", lambda request: None)
        self.app = firebase_admin.initialize_app(token, {"projectId": "test"}, name=base_url)
        self.cleanup.callback(firebase_admin.delete_app, self.app)

    def send(self, to, text):
        message = messaging.Message(token=to, notification=messaging.Notification(body=text))
        return messaging.send(message, app=self.app)

    def explain(self, error):
        return error.http_response.status_code, str(error)


DRIVER = Fcm
