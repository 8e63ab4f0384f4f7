from tests.vendors.wire import Sample, form

TWILIO = Sample(
    "twilio",
    "/2010-04-01/Accounts/ACtest/Messages.json",
    {"To": "+12025550142", "From": "+15005550006", "Body": "Your code is 1"},
    form,
)
