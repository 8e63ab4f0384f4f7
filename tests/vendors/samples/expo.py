from tests.vendors.wire import Sample

EXPO = Sample(
    "expo",
    "/--/api/v2/push/send",
    {"to": "ExponentPushToken[a]", "title": "Hi", "body": "Your code is 1", "data": {"order": 7}},
)
