from python_http_client import exceptions
from sendgrid import SendGridAPIClient
from sendgrid.helpers.mail import Mail

from tests.sdk.driver import Driver, Raises


class SendGrid(Driver):
    recipients = ("ann@example.com", "bob@example.com")
    overloaded = Raises(exceptions.TooManyRequestsError, 429)
    forbidden = Raises(exceptions.ForbiddenError, 403)
    rejected = Raises(exceptions.BadRequestsError, 400, "valid address")
    unauthorised = Raises(exceptions.UnauthorizedError, 401, "revoked")

    def connect(self, base_url):
        self.client = SendGridAPIClient(api_key=self.credential, host=base_url)

    def send(self, to, text):
        response = self.client.send(Mail("shop@example.com", to, "A test", text))
        assert response.status_code == 202
        return response.headers["X-Message-Id"]

    def explain(self, error):
        return error.status_code, error.to_dict["errors"][0]["message"]


DRIVER = SendGrid
