from tests.vendors.wire import Sample

APNS = Sample(
    "apns",
    "/3/device/00ef",
    {"aps": {"alert": {"title": "Hi", "body": "Your code is 1"}, "badge": 2}, "order": 7},
)
