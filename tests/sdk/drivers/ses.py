from botocore.exceptions import ClientError

from tests.sdk.driver import Raises
from tests.sdk.drivers._aws import Aws


class Ses(Aws):
    recipients = ("a@example.com", "b@example.com")
    overloaded = Raises(ClientError, 429, "TooManyRequestsException")
    rejected = Raises(ClientError, 400, "MessageRejected")
    unauthorised = Raises(ClientError, 403, "UnrecognizedClientException")

    def send(self, to, text):
        return self.client.send_email(
            FromEmailAddress="shop@example.com",
            Destination={"ToAddresses": [to]},
            Content={"Simple": {"Subject": {"Data": "Hi"}, "Body": {"Text": {"Data": text}}}},
        )["MessageId"]


DRIVER = Ses
