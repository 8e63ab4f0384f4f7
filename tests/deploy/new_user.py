"""The README's first steps, in an empty folder. scripts/check-package runs it on each install.

Usage: python new_user.py PATH_TO_SENDGATE
"""

import json
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from twilio.http.http_client import TwilioHttpClient
from twilio.rest import Client

SENDGATE = sys.argv[1]
RECIPIENT = "+12025550142"


@contextmanager
def running(*arguments):
    """Gives the lines that the command prints."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([SENDGATE, *arguments], text=True, **pipes) as process:
        try:
            yield process.stdout
        finally:
            process.terminate()
            process.communicate()  # or its last lines would meet a closed pipe
    assert process.returncode == 0, f"{arguments[0]} exited with {process.returncode}"


def wait_for_line(lines, text):
    seen = []
    for line in lines:
        if text in line:
            return json.loads(line)
        seen.append(line)
    sys.exit(f"No line with {text} in:\n{''.join(seen)}")


def get(url):
    with build_opener(ProxyHandler({})).open(url) as reply:
        return reply.read().decode()


def use_free_ports_and(upstream):
    config = Path("config.toml")
    text = re.sub(r"127\.0\.0\.1:\d+", "127.0.0.1:0", config.read_text())
    text, routes = re.subn(r"(?m)^\[routes\.\w+]$", rf'\g<0>\nupstream = "{upstream}"', text)
    assert routes == 2
    config.write_text(text)


def send(base_url):
    http = TwilioHttpClient()
    http.session.trust_env = False
    client = Client("AC" + "0" * 32, "fake-token", http_client=http)
    client.edge = client.region = None
    client.api.base_url = base_url
    return client.messages.create(to=RECIPIENT, from_="+15005550006", body="Your code is 123456")


def sent_rate(admin):
    routes = json.loads(get(f"{admin}/v1/status"))["routes"]
    return next(route["rates"]["sent"] for route in routes if route["name"] == "twilio")


def main():
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("The first steps took over a minute."))
    signal.alarm(60)
    for command in (["init", "--vendor", "twilio", "--vendor", "fcm"], ["check"]):
        subprocess.run([SENDGATE, *command], check=True, stdout=subprocess.DEVNULL)
    with running("sandbox", "--json", "--listen", "127.0.0.1:0") as vendor:
        use_free_ports_and(wait_for_line(vendor, '"url"')["url"])
        with running("serve") as log:
            ready = wait_for_line(log, '"ready"')
            assert sent_rate(ready["admin"]) == 0
            assert send(f"{ready['listen']}/twilio").sid.startswith("SM")
            assert wait_for_line(vendor, RECIPIENT)["outcome"] == "accepted"
            while not sent_rate(ready["admin"]):
                time.sleep(0.05)
            assert "<title>sendgate" in get(ready["admin"])
    print("  init, check, serve, a send by the Twilio SDK, the status and the page: all work")


if __name__ == "__main__":
    main()
