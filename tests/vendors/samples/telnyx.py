from tests.vendors.wire import Sample

TELNYX = Sample(
    "telnyx",
    "/v2/messages",
    {"to": "+12025550142", "from": "+12025550100", "text": "Your code is 1"},
)
