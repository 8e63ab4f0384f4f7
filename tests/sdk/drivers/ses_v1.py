from botocore.exceptions import ClientError

from tests.sdk.driver import Raises
from tests.sdk.drivers._aws import Aws


class SesV1(Aws):
    vendor = "ses"
    recipients = ("a@example.com", "b@example.com")
    rejected = Raises(ClientError, 400, "MessageRejected")

    def send(self, to, text):
        return self.client_v1.send_email(
            Source="shop@example.com",
            Destination={"ToAddresses": [to]},
            Message={"Subject": {"Data": "Hi"}, "Body": {"Text": {"Data": text}}},
        )["MessageId"]


DRIVER = SesV1
