from tests.vendors.wire import Sample

APP = "0a000000-0000-4000-8000-000000000000"
ONESIGNAL = Sample(
    "onesignal",
    "/notifications",
    {"app_id": APP, "include_subscription_ids": ["device-1"], "contents": {"en": "Your code is 1"}},
)
