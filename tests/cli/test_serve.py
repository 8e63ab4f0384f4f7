import json
import socket
from contextlib import chdir, suppress

import pytest
from prometheus_client.parser import text_string_to_metric_families

from sidecar.sandbox import Fault
from tests.harness.clients import RECIPIENT, basic
from tests.harness.servers import RedisServer
from tests.harness.world import eventually

NO_KEY = {"SENDGATE_KEY": ""}
NO_DISPATCH = '[server]\ndispatch = false\n[routes.twilio]\nhold = "0s"'


def tell_redis(data_dir, command):
    """The private Redis's answer, or None if none runs."""
    with suppress(OSError), chdir(data_dir), socket.socket(socket.AF_UNIX) as connection:
        connection.connect("redis.sock")  # the whole path may be too long for a socket
        connection.sendall(command + b"\r\n")
        return connection.recv(64)
    return None


async def one_line_failure(world, config, status, environ=None):
    code, output, errors = await world.cli("serve", "--config", config, environ=environ)
    assert (code, output, len(errors.splitlines())) == (status, "", 1), errors
    return errors


@pytest.mark.parametrize("name", ["data", "a long name " * 12 + "é"], ids=["short", "long"])
async def test_the_private_redis_starts_and_stops_with_the_sidecar(world, tmp_path, name):
    gate = await world.process(f'[server]\ndata_dir = "{name}"', private=True, environ=NO_KEY)
    assert (await gate.sms()).result == "sent"
    assert tell_redis(tmp_path / name, b"PING") == b"+PONG\r\n"
    assert (tmp_path / name / "sealing.key").stat().st_mode & 0o077 == 0
    assert await gate.stop() == 0
    assert tell_redis(tmp_path / name, b"PING") is None


@pytest.mark.parametrize("ending", ["stop", "kill"])
async def test_the_queue_outlives_its_sidecar(world, box, tmp_path, ending):
    data_dir = tmp_path / ".sendgate"
    first = await world.process(NO_DISPATCH, private=True, environ=NO_KEY)
    try:
        box.fail(Fault("throttle", retry_after=1))
        texts = ["one", "two", "three"]
        assert [(await first.sms(text)).result for text in texts] == ["queued"] * 3
        await getattr(first, ending)()
        assert world.texts == []
        second = await world.process(private=True, environ=NO_KEY)
        assert sorted(await world.delivered(3)) == sorted(texts)
        assert {delivery.call.credential for delivery in box.delivered} == {"test-token"}
        assert await second.stop() == 0
        assert tell_redis(data_dir, b"PING") is None
    except BaseException:
        tell_redis(data_dir, b"SHUTDOWN")  # a killed sidecar leaves it running
        raise


async def test_no_server_on_path_says_how_to_install_one(world, tmp_path):
    line = await one_line_failure(world, world.config(private=True), 1, {"PATH": str(tmp_path)})
    assert "apt install redis-server" in line


@pytest.mark.parametrize("key", ["listen", "admin"])
async def test_a_port_in_use_says_so(world, box, key):
    config = world.config(f'[server]\n{key} = "127.0.0.1:{box.port}"')
    line = await one_line_failure(world, config, 1)
    assert f"server.{key}: 127.0.0.1:{box.port} is already in use" in line


@pytest.mark.parametrize(
    ("key", "cause"), [("", "is not set"), ("hunter2!", "32 bytes"), ("c2hvcnQ=", "32 bytes")]
)
async def test_a_shared_redis_needs_a_good_key(world, key, cause):
    line = await one_line_failure(world, world.config(), 2, {"SENDGATE_KEY": key})
    assert line.startswith("SENDGATE_KEY")
    assert cause in line
    assert not key or key not in line


async def test_a_bad_config_lists_every_problem(world):
    config = world.config('[routes.twilio]\nhodl = "1s"\n[limits.pace]\nrate = "fast"')
    status, _, errors = await world.cli("serve", "--config", config)
    assert status == 2
    for words in (config.name, "routes.twilio.hodl", '"hold"', "limits.pace.rate"):
        assert words in errors
    assert "Traceback" not in errors


async def test_readiness_follows_redis_and_health_does_not(world, tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        gate = await world.process(f'[redis]\nurl = "{server.url}"')

        async def readiness_is(status):
            return (await gate.admin("/readyz")).status == status

        assert await readiness_is(200)
        server.kill()
        await eventually(lambda: readiness_is(503))
        assert (await gate.admin("/healthz")).status == 200
        server.start()
        await eventually(lambda: readiness_is(200))
        assert (await gate.sms()).result == "sent"


async def varied_traffic(gate, box, mark):
    """Calls of each kind, with `mark` in every part that a caller chooses."""
    own = {"Sendgate-Tenant": mark, "Idempotency-Key": mark}
    who = {"account": f"AC{mark}", "token": mark}
    assert (await gate.sms(mark, headers=own, **who)).result == "sent"
    assert (await gate.sms(mark, headers=own, **who)).result == "duplicate"
    assert (await gate.push(mark, to=mark, token=mark)).result == "sent"
    assert (await gate.email(mark, to=[f"{mark}@example.com"])).result == "sent"
    for kind in ("reject", "reset"):
        box.fail(Fault(kind))
        assert (await gate.sms(f"{mark} {kind}", **who)).result == "failed"
    assert (await gate.sms(mark, to="", **who)).status == 400
    assert (await gate.sms(mark, base=f"twilio.{mark}", **who)).status == 400
    assert (await gate.post(f"/{mark}")).status == 404
    assert (await gate.post(f"/twilio/{mark}")).status == 404
    assert (await gate.post("/twilio", headers={"X-Long": mark * 6000})).status == 431


async def test_callers_cannot_add_metric_series(world, box):
    gate = await world.process('[limits.each]\nper = ["tenant", "recipient"]\nquota = "99/h"')

    async def series():
        text = (await gate.admin("/metrics")).body.decode()
        families = text_string_to_metric_families(text)
        return {(s.name, *s.labels.values()) for f in families for s in f.samples if s.labels}

    await varied_traffic(gate, box, "marker-one")
    await eventually(lambda: gate.metric("sendgate_dead_letters"))
    before = await series()
    await varied_traffic(gate, box, "marker-two")
    assert await series() == before
    assert "marker" not in str(before)
    sent = 'sendgate_sends_total{class="default",result="sent",route="twilio"}'
    assert await gate.metric(sent) == 2


async def test_logs_are_json_and_hold_nothing_of_a_message(world, box):
    gate = await world.process('[server]\nlog_level = "debug"')
    await varied_traffic(gate, box, "marker")
    assert await gate.stop() == 0
    assert all({"time", "level", "event"} <= line.keys() for line in gate.logs), gate.logs
    events = {line["event"] for line in gate.logs}
    assert events >= {"ready", "vendor_call", "dead_lettered", "stopped"}
    logged = json.dumps(gate.logs)
    for secret in ("marker", RECIPIENT[2:], basic("ACmarker", "marker")[6:], "SG.test-key"):
        assert secret not in logged
