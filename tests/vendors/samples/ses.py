from tests.vendors.wire import Sample, form

SES_V1 = Sample(
    "ses",
    "/",
    {
        "Action": "SendEmail",
        "Source": "shop@example.com",
        "Destination.ToAddresses.member.1": "a@example.com",
        "Message.Subject.Data": "Hello",
        "Message.Body.Text.Data": "Your code is 1",
    },
    form,
)
SES_V2 = Sample(
    "ses",
    "/v2/email/outbound-emails",
    {
        "FromEmailAddress": "shop@example.com",
        "Destination": {"ToAddresses": ["a@example.com"]},
        "Content": {"Simple": {"Body": {"Text": {"Data": "Your code is 1"}}}},
    },
)
SES_V2_BULK = Sample(
    "ses",
    "/v2/email/outbound-bulk-emails",
    {
        "FromEmailAddress": "shop@example.com",
        "DefaultContent": {"Template": {"TemplateName": "t", "TemplateData": "Your code is 1"}},
        "BulkEmailEntries": [{"Destination": {"ToAddresses": ["a@example.com"]}}],
    },
)
