"""A queued send and its caller's expiring token, on a route with no credentials of its own."""

import time

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from sidecar.sandbox import Fault
from tests.harness.pacing import advance

PACE = '[limits.pace]\nrate = "1/200s"\n'


async def test_a_send_is_not_queued_past_its_tokens_life(world):
    gate = await world.sidecar(PACE)
    replies = [await gate.push() for _ in range(3)]
    assert [reply.result for reply in replies] == ["sent", "queued", "refused"]
    assert replies[2].status == 429
    assert "token would expire" in replies[2].json["error"]["message"]


async def test_a_waiting_send_takes_a_fresher_token(world, box):
    gate = await world.sidecar(PACE)
    await gate.push("first", token="old")
    await gate.push("waits", token="old")
    await world.skip(190)
    await gate.push("first", token="new")  # even a send that is refused brings its token
    await world.skip(20)
    await world.delivered(2)
    assert (box.delivered[1].text, box.delivered[1].call.credential) == ("waits", "new")


async def test_a_send_keeps_its_own_token_while_that_is_good(world, box):
    gate = await world.sidecar('[limits.pace]\nrate = "1/min"')
    for token in ("a", "b", "c"):
        await gate.push(token, token=token)
    for _ in range(2):
        await advance(world, 60)
    assert [(each.text, each.call.credential) for each in box.delivered] == [
        (token, token) for token in "abc"
    ]


async def test_a_refused_token_waits_for_the_next(world, box):
    gate = await world.sidecar('[limits.pace]\nrate = "1/min"')
    await gate.push("first", token="old")
    queued = await gate.push("waits", token="old")
    box.revoke("old")
    await advance(world, 60)
    await gate.push("brings a token", to="device-2", token="new")
    for _ in range(2):
        await advance(world, 60)
    assert (await world.ended(queued.id))["status"] == "committed"
    assert {each.call.credential for each in box.delivered[1:]} == {"new"}


async def test_a_dead_token_is_in_the_look_up_and_counted_in_the_event(world, box):
    gate = await world.sidecar('[limits.pace]\nrate = "1/min"')
    await gate.push()
    queued = await gate.push(to="device-gone")
    box.fail(Fault("reject"))
    await world.skip(60)
    event = await world.ended(queued.id)
    assert (event["reason"], event["dead_tokens"], event["dead_token_items"]) == (
        "rejected",
        1,
        [0],
    )
    assert "device-gone" not in str(event)
    assert (await gate.show(queued.json["name"]))["dead_tokens"] == ["device-gone"]


async def test_a_send_whose_jwt_ran_out_while_it_waited_never_leaves(world, box):
    gate = await world.sidecar('routes.vonage.vendor = "vonage"\nlimits.pace.rate = "1/min"')
    claims = {
        "application_id": "app",
        "jti": "1",
        "iat": int(time.time()),
        "exp": int(time.time()) + 900,
    }
    token = jwt.encode(claims, rsa.generate_private_key(65537, 2048), "RS256")
    message = {"channel": "sms", "message_type": "text", "from": "Shop", "to": "12025550142"}
    headers = {"Authorization": f"Bearer {token}"}
    first, second = [
        await gate.post("/vonage/v1/messages", json=message | {"text": text}, headers=headers)
        for text in "ab"
    ]
    assert (first.result, second.result) == ("sent", "queued")
    await world.skip(901)
    event = await world.ended(second.id)
    assert (event["reason"], len(box.calls)) == ("expired", 1)
    assert "token ran out" in event["error"]
