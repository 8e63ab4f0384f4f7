"""Redis beyond one server: Sentinels and a Cluster, of real processes.

Every method blocks. From a test whose event loop must go on, call it by `asyncio.to_thread`.
"""

from contextlib import ExitStack, suppress

from redis import ResponseError
from redis.crc import key_slot

from tests.harness.servers import RedisServer, free_port, wait_for

SLOT = key_slot(b"main")
REPLICATION = ("--repl-diskless-sync-delay", "0", "--repl-ping-replica-period", "1")


def await_replicas(master, count):
    """Until they acknowledge writes, which is later than when they connect."""

    def acknowledged():
        with master.client(single_connection_client=True) as client:
            client.function_flush()  # a write that needs no key
            return client.wait(count, 200) >= count

    # Twice: a write from before the first replica connected is acknowledged by any.
    wait_for(lambda: acknowledged() and acknowledged(), "replicas")


class _Topology:
    """`options` go to every data server."""

    def __init__(self, folder, *options, program=None):
        self._folder, self._options, self._program = folder, options, program
        self._stack = ExitStack()
        self.servers = []

    def __enter__(self):
        with ExitStack() as on_failure:
            on_failure.push(self)
            self._build()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _start(self, name, *options, config=None):
        server = RedisServer(self._folder / name, *options, program=self._program, config=config)
        return self._stack.enter_context(server)

    def _add_server(self, *options):
        name = f"server-{len(self.servers)}"
        self.servers.append(self._start(name, *REPLICATION, *options, *self._options))
        return self.servers[-1]

    def _at(self, port):
        return next(server for server in self.servers if server.port == int(port))

    @property
    def url(self):
        """Of the current master of partition "main"."""
        return self.master.url

    def failover(self):
        """Kills that master; returns once its successor has a replica that keeps up."""
        old = self.master
        old.kill()
        self.await_successor(old)
        self._replenish(old)
        await_replicas(self.master, 1)

    def await_successor(self, old):
        wait_for(lambda: self.master is not old, "a new master")


def _toml(first, *others):
    nodes = ", ".join(f'"127.0.0.1:{server.port}"' for server in others)
    return f'url = "{first.url}"\nnodes = [{nodes}]\n'


class Sentinels(_Topology):
    """A master, its replicas and three Sentinels. `toml` holds the keys of `[redis]`."""

    NAME = "gate"

    def __init__(self, folder, *options, replicas=2, program=None):
        super().__init__(folder, *options, program=program)
        self._replicas = replicas

    def _build(self):
        master = self._add_server()
        for _ in range(self._replicas):
            self._add_server("--replicaof", "127.0.0.1", str(master.port))
        await_replicas(master, self._replicas)
        # Staggered, so that they do not all stand for election at once and split the vote.
        self.sentinels = [
            self._start(f"sentinel-{n}", "--sentinel", config=self._config(master, 1000 + 300 * n))
            for n in range(3)
        ]
        wait_for(lambda: all(map(self._knows_all, self.sentinels)), "the Sentinels to meet")
        self.toml = _toml(*self.sentinels) + f'sentinel_master = "{self.NAME}"\n'

    def _config(self, master, down_after):
        return (
            f"sentinel monitor {self.NAME} 127.0.0.1 {master.port} 2\n"
            f"sentinel down-after-milliseconds {self.NAME} {down_after}\n"
            f"sentinel failover-timeout {self.NAME} 3000\n"
        )

    def _knows_all(self, sentinel):
        peers = sentinel.ask("SENTINEL", "SENTINELS", self.NAME)
        replicas = sentinel.ask("SENTINEL", "REPLICAS", self.NAME)
        return len(peers) == 2 and sum("ok" in each for each in replicas) == self._replicas

    @property
    def master(self):
        sentinel = next(each for each in reversed(self.sentinels) if each.running)
        return self._at(sentinel.ask("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.NAME)[1])

    def ask_for_failover(self):
        """Of a master that is up. Refused while one is under way or no replica is fit."""
        with suppress(ResponseError):
            self.sentinels[-1].ask("SENTINEL", "FAILOVER", self.NAME)

    def _replenish(self, dead):
        """The dead master comes back as a replica, so that there can be another failover."""
        dead.options = (*REPLICATION, *self._options)
        dead.options += ("--replicaof", "127.0.0.1", str(self.master.port))
        dead.start()


class Cluster(_Topology):
    """Three masters with a replica each. `toml` holds the keys of `[redis]`."""

    def _build(self):
        buses = [free_port() for _ in range(6)]
        for bus in buses:
            self._add_server(
                *("--cluster-enabled", "yes", "--cluster-port", str(bus)),
                *("--cluster-node-timeout", "1500", "--cluster-replica-validity-factor", "0"),
                *("--cluster-allow-replica-migration", "no"),
            )
        masters, replicas = self.servers[:3], self.servers[3:]
        for n, master in enumerate(masters):
            master.ask("CLUSTER", "ADDSLOTSRANGE", 16384 * n // 3, 16384 * (n + 1) // 3 - 1)
        for n, server in enumerate(self.servers):
            server.ask("CLUSTER", "SET-CONFIG-EPOCH", n + 1)
        for n, server in enumerate(self.servers):
            for other, bus in zip(self.servers[:n], buses, strict=False):
                server.ask("CLUSTER", "MEET", "127.0.0.1", other.port, bus)
        self._ids = {server: server.ask("CLUSTER", "MYID") for server in self.servers}
        self._await_views(lambda view: all(each in view for each in self._ids.values()))
        for master, replica in zip(masters, replicas, strict=True):
            replica.ask("CLUSTER", "REPLICATE", self._ids[master])
        for master in masters:
            await_replicas(master, 1)
        self._await_views(lambda view: view.count("slave") == 3)
        self._await_views(lambda view: "cluster_state:ok" in view, "INFO")
        self.toml = _toml(*self.servers)

    def _await_views(self, holds, subject="NODES"):
        running = [server for server in self.servers if server.running]
        wait_for(lambda: all(holds(each.ask("CLUSTER", subject)) for each in running), "agreement")

    def _ranges(self):
        server = next(each for each in self.servers if each.running)
        slots = server.ask("CLUSTER", "SLOTS")
        return [(range(first, last + 1), self._at(node[1])) for first, last, node, *_ in slots]

    @property
    def master(self):
        return next(master for slots, master in self._ranges() if SLOT in slots)

    def _replenish(self, dead):
        """The dead master comes back, and finds that it is a replica now."""
        dead.start()
        wait_for(lambda: dead.info("replication")["role"] == "slave", "the old master to yield")
        self._await_views(lambda view: "cluster_state:ok" in view, "INFO")

    def migrate_slot(self, halfway=lambda: None):
        """Moves partition "main" to another master, in batches, and calls `halfway` on the way."""
        source = self.master
        others = list({master: None for _, master in self._ranges() if master is not source})
        target = others[0]
        target.ask("CLUSTER", "SETSLOT", SLOT, "IMPORTING", self._ids[source])
        source.ask("CLUSTER", "SETSLOT", SLOT, "MIGRATING", self._ids[target])
        with source.client() as client:

            def move(count):
                keys = client.execute_command("CLUSTER", "GETKEYSINSLOT", SLOT, count)
                if keys:
                    to = ("127.0.0.1", target.port)
                    client.execute_command("MIGRATE", *to, "", 0, 20_000, "KEYS", *keys)
                return keys

            move(source.ask("CLUSTER", "COUNTKEYSINSLOT", SLOT) // 2)
            halfway()
            while move(1000):
                pass
        for master in (target, source, *others[1:]):
            master.ask("CLUSTER", "SETSLOT", SLOT, "NODE", self._ids[target])
        wait_for(lambda: self.master is target, "the slot to move")
