from botocore.exceptions import ClientError

from tests.sdk.driver import Raises
from tests.sdk.drivers._aws import Aws


class Sns(Aws):
    rejected = Raises(ClientError, 400, "InvalidParameter")

    def send(self, to, text):
        return self.client.publish(PhoneNumber=to, Message=text)["MessageId"]


DRIVER = Sns
