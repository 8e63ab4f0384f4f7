from tests.vendors.wire import Sample, form

SNS = Sample(
    "sns",
    "/",
    {
        "Action": "Publish",
        "Version": "2010-03-31",
        "PhoneNumber": "+12025550142",
        "Message": "Your code is 1",
        "MessageAttributes.entry.1.Name": "AWS.SNS.SMS.SenderID",
        "MessageAttributes.entry.1.Value.StringValue": "Shop",
    },
    form,
)
