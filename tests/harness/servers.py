"""Real Redis servers, on loopback ports that the OS chose."""

import shutil
import socket
import subprocess
import time

import redis


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def redis_program():
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    assert program, "no redis-server or valkey-server on PATH: run `make test`"
    return program


class RedisServer:
    def __init__(self, folder, *options, program=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.options = folder, options
        self.program = program or redis_program()
        self.port = free_port()
        self.process = None

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}"

    def client(self, **options):
        return redis.Redis.from_url(self.url, protocol=2, **options)

    def start(self):
        command = [self.program, "--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen([*command, *self.options], cwd=self.folder, stdout=log)
        while not self._answers():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            time.sleep(0.01)
        return self

    def _answers(self):
        try:
            with self.client() as client:
                return client.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
