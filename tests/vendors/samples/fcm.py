from tests.vendors.wire import Sample

FCM = Sample(
    "fcm",
    "/v1/projects/demo/messages:send",
    {"message": {"token": "device-1", "notification": {"title": "Hi", "body": "Your code is 1"}}},
)
