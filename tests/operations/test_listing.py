"""Dead letters newest first, their totals, and the index behind their filters."""

import random

from sidecar.operations.selection import Filter, total
from sidecar.store.dead_letters import carry_out, scan
from sidecar.store.steering import Selector, Steering
from tests.harness.clients import phone
from tests.harness.world import PREFIX
from tests.operations import letters
from tests.operations.test_controls import act
from tests.store.frozen import frozen

TOML = 'classes.default.hold = "0s"\nroutes.fcm.partition = "push"\n'


async def test_pages_stay_put_and_an_action_takes_only_what_was_counted(world):
    gate = await world.sidecar(TOML)
    await act(gate, "pause", all=True)

    async def dead(number):
        tenant = {"Sendgate-Tenant": "acme"}
        sent = await (gate.push() if number % 3 == 0 else gate.sms(headers=tenant))
        await act(gate, "purge", id=sent.id, confirm=True)
        return sent.id

    made = [await dead(number) for number in range(8)]
    for wanted, chosen in [({}, lambda _: True), ({"tenant": "acme"}, lambda at: at % 3)]:
        expected = [each for at, each in enumerate(made) if chosen(at)][::-1]
        query, seen = wanted | {"order": "newest", "limit": 3}, []
        while "cursor" not in query or query["cursor"]:
            page = (await gate.admin("/v1/dead-letters", params=query)).json
            assert page["total"] == len(expected)
            seen += [each["id"] for each in page["dead_letters"]]
            query["cursor"] = page["next"]
            made.append(await dead(len(made)))
        assert seen == expected
    assert "An operator took it out" in page["dead_letters"][0]["says"]

    counted = {"tenant": "acme", "until": page["until"]}
    assert (await letters.act(gate, "discard", **counted, dry_run=True))["done"] == len(seen)
    assert (await letters.act(gate, "discard", ids=seen, dry_run=True))["done"] == len(seen)
    preview = await letters.act(gate, "resolve", **counted, outcome="sent", dry_run=True)
    assert (preview["done"], preview["skipped"]) == (0, {"not_unknown": len(seen)})
    skipped = await letters.act(gate, "replay", **counted)
    assert skipped["says"] == f"Queued 0 dead letters again, and skipped {len(seen)}."
    assert "An operator purged it" in skipped["skipped_says"]["purged"]
    assert set((await letters.act(gate, "discard", **counted))["done_ids"]) == set(seen)
    assert set(await letters.listed(gate)) == set(made) - set(seen)
    for cursor in ("main:1:a", "1,", "1,nowhere:1:a", "²,main:1:a"):
        reply = await gate.admin("/v1/dead-letters", params={"order": "newest", "cursor": cursor})
        assert (reply.status, "cursor" in reply.json["error"]) == (400, True)


async def test_the_index_heals_whatever_is_done_behind_its_back(world):
    chance, key = random.Random(18), PREFIX + "dead"
    async with frozen(world, 'classes.default.hold = "0s"\n') as store:
        steering, tenants = Steering(store.partition), {}
        await steering.pause(Selector())

        async def bury(count):
            for _ in range(count):
                tenant = chance.choice(["acme", "bolt", ""])
                entry = store.entry("hi", [phone(len(tenants) % 100)], tenant=tenant)
                tenants[entry["id"]], entry["claim"] = tenant, entry["id"]
                await store.admit(entry)
            await steering.purge(Selector(), dry_run=False)
            await store.advance(1)

        await bury(260)
        for turn in range(12):
            ids = [each.decode() for each in await world.redis.zrange(key, 0, -1)]
            for only in ({"tenant": "acme"}, {"reason": "purged"}):
                expected = [each for each in ids if only.get("tenant") in (None, tenants[each])]
                page = await scan(store.partition, 500, None, None, None, only=only, newest=True)
                assert [send_id for (_, send_id), _ in page.found] == expected[::-1]
                assert page.total == len(expected)
            await carry_out(store.partition, "discard", [{"id": ids.pop(), "generation": 1}])
            # As many go as come, which leaves the count as it was.
            await world.redis.zrem(key, *chance.sample(ids, 7))
            await bury(7)
            if turn == 6:
                await world.redis.delete(PREFIX + "dead-index")
        assert await total(store.store, Filter.read({"reason": "expired"})) == 0

        # The first letter is dated later, which changes neither the count nor the last ranks.
        ids = await world.redis.zrange(key, 0, -1, withscores=True)
        await world.redis.zadd(key, {ids[0][0]: ids[len(ids) - 40][1] + 0.5})
        for _ in range(40):
            await store.tend()
        page = await scan(store.partition, 500, None, None, None, only={"reason": "purged"})
        listed = [send_id.encode() for (_, send_id), _ in page.found]
        assert listed == await world.redis.zrange(key, 0, -1)

        await world.redis.delete(key)
        await store.tend()
        assert not await world.redis.exists(PREFIX + "dead-index")


async def test_a_call_that_expires_a_full_batch_indexes_only_a_little(world):
    async def counts():
        indexed = await world.redis.zlexcount(PREFIX + "dead-index", "-", '("')
        return await world.redis.zcard(PREFIX + "dead"), indexed

    async with frozen(world, 'classes.default = { hold = "0s", ttl = "1h" }\n') as store:
        steering = Steering(store.partition)
        await steering.pause(Selector())
        for number in range(260):
            await store.admit(store.entry(f"text {number}"))
            if number == 199:
                await steering.purge(Selector(), dry_run=False)
        await store.advance(3601)
        await store.partition.tend([], True)
        dead, indexed = await counts()
        expired = dead - 200
        assert 0 < expired < indexed <= 2 * expired
        await store.tend()
        assert await counts() == (260, 260)
