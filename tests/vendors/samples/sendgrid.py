from tests.vendors.wire import Sample

SENDGRID = Sample(
    "sendgrid",
    "/v3/mail/send",
    {
        "personalizations": [{"to": [{"email": "Ann@example.com"}]}],
        "from": {"email": "shop@example.org"},
        "subject": "Hi",
        "content": [{"type": "text/plain", "value": "Your code is 1"}],
    },
)
