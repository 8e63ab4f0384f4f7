from tests.vendors.wire import Sample, form

_SMS = {"to": "12025550142", "from": "12025550100", "text": "Your code is 1"}

SMS_FORM = Sample("vonage", "/sms/json", _SMS, form)
SMS_JSON = Sample("vonage", "/sms/json", _SMS)
MESSAGES = Sample("vonage", "/v1/messages", _SMS | {"channel": "sms", "message_type": "text"})
