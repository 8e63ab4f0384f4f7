import telnyx

from tests.sdk.driver import Driver, Raises
from tests.sdk.recipes import run_recipe


class Telnyx(Driver):
    overloaded = Raises(telnyx.RateLimitError, 429, "10011")
    forbidden = Raises(telnyx.PermissionDeniedError, 403)
    rejected = Raises(telnyx.BadRequestError, 400, "40300")
    unauthorised = Raises(telnyx.AuthenticationError, 401, "10009")

    def connect(self, base_url):
        self.variables = run_recipe("telnyx", base_url, api_key=self.credential)
        self.client = self.cleanup.enter_context(self.variables["client"])
        self.client._calculate_retry_timeout = lambda *_: 0
        assert str(self.client.base_url) == f"{base_url}/v2/"

    def send(self, to, text, **fields):
        return self.client.messages.send(from_="+12025550100", to=to, text=text, **fields).data.id

    def explain(self, error):
        return error.status_code, str(error)


DRIVER = Telnyx
