from tests.vendors.wire import Sample

RESEND = Sample(
    "resend",
    "/emails",
    {
        "from": "shop@example.org",
        "to": "Ann@example.com",
        "subject": "Hi",
        "text": "Your code is 1",
    },
)
