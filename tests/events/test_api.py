from tests.events.stream import add_events


async def read_all(gate, **params):
    ids, page = [], {"more": True, "next": params.pop("after", "")}
    while page["more"]:
        page = (await gate.admin("/v1/events", params=params | {"after": page["next"]})).json
        assert len(page["events"]) <= params.get("limit", 100)
        ids += [event["id"] for event in page["events"]]
    return ids, page["next"]


async def test_pages_cover_every_partition_once_and_the_cursor_follows_new_events(world):
    gate = await world.sidecar('[routes.fcm]\npartition = "push"')
    ids = await add_events(world, 25) + await add_events(world, 9, "p", "sg:{push}:1:events")
    found, cursor = await read_all(gate, limit=7)
    assert sorted(found) == sorted(ids)
    assert [each for each in found if each.startswith("e")] == ids[:25]
    sent = await gate.push()
    assert (await read_all(gate, after=cursor))[0] == [f"{sent.id}:1:committed"]


async def test_a_filter_reads_on_past_pages_without_a_match(world):
    gate = await world.sidecar()
    await add_events(world, 5100, tenant="acme")
    wanted = await add_events(world, 3, "d", status="dead_lettered", tenant="acme")
    await add_events(world, 3, "o", status="dead_lettered", tenant="other")
    assert (await read_all(gate, status="dead_lettered", tenant="acme", limit=2))[0] == wanted


async def test_a_bad_parameter_is_named(world):
    gate = await world.sidecar()
    for query, message in {
        "limit=0": "limit: must be",
        "limit=1001": "limit: must be",
        "after=yesterday": "not a cursor",
        "staus=committed": 'Did you mean "status"',
        "route=a&route=b": "give it once",
    }.items():
        reply = await gate.admin(f"/v1/events?{query}")
        assert reply.status == 400
        assert message in reply.json["error"]
