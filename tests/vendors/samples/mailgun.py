from tests.vendors.wire import Sample, form

MAILGUN = Sample(
    "mailgun",
    "/v3/mg.example.org/messages",
    {
        "from": "shop@example.org",
        "to": "Ann@example.com",
        "subject": "Hi",
        "text": "Your code is 1",
    },
    form,
)
