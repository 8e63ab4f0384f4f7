from twilio.base.exceptions import TwilioRestException

from tests.sdk.driver import Raises
from tests.sdk.drivers.twilio import Twilio


class Verify(Twilio):
    vendor = "twilio"
    takes_stand_in = False
    rejected = Raises(TwilioRestException, 403, "60205")

    def __init__(self, route, folder, monkeypatch):
        super().__init__("twilio", folder, monkeypatch)

    def send(self, to, text):
        verifications = self.client.verify.v2.services("VAtest").verifications
        return verifications.create(to=to, channel="sms", custom_message=text).sid


DRIVER = Verify
