from tests.vendors.wire import Sample

PLIVO = Sample(
    "plivo",
    "/v1/Account/MATEST00000000000000/Message/",
    {"dst": "+12025550142", "src": "+12025550100", "text": "Your code is 1"},
)
