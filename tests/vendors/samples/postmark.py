from tests.vendors.wire import Sample

_MESSAGE = {"From": "shop@example.org", "To": "Ann@example.com", "Subject": "Your code is 1"}

POSTMARK = Sample("postmark", "/email", _MESSAGE | {"TextBody": "Hi"})
POSTMARK_TEMPLATES = Sample(
    "postmark", "/email/batchWithTemplates", {"Messages": [_MESSAGE | {"TemplateAlias": "code"}]}
)
