"""Object stores on loopback, with made-up credentials. Each gives the `options` that reach it."""

import base64
import hashlib
import hmac
import json
import shutil
import subprocess
from contextlib import asynccontextmanager, contextmanager
from email.utils import formatdate
from pathlib import Path
from urllib.request import Request, urlopen

import boto3
from aiohttp import web
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.harness.servers import free_port, wait_for

BUCKET = "invoices"
S3_KEYS = {"access_key_id": "test-access", "secret_access_key": "test-secret-key"}
AZURITE = Path(__file__).parent / "azurite" / "node_modules"


def installed(name):
    return shutil.which(name) or shutil.which(name, path=Path(__file__).parents[2] / ".tools/bin")


def free_ports(count):
    ports = set()
    while len(ports) < count:
        ports.add(free_port())
    return list(ports)


@contextmanager
def serving(command, folder, ready, **environ):
    with (folder / "log").open("wb") as log:
        environ["HOME"] = str(folder)
        process = subprocess.Popen(command, cwd=folder, env=environ, stdout=log, stderr=log)

    def up():
        assert process.poll() is None, (folder / "log").read_text()
        try:
            return ready()
        except (OSError, BotoCoreError, ClientError):
            return False

    try:
        wait_for(up, command[0], timeout=120)
        yield
    finally:
        process.kill()
        process.wait()


def boto_client(options):
    return boto3.client(
        "s3",
        endpoint_url=options["endpoint"],
        region_name=options["region"],
        config=Config(retries={"total_max_attempts": 1}),
        **{f"aws_{name}": value for name, value in S3_KEYS.items()},
    )


def seaweed_command(folder, port, other_ports):
    keys = {"accessKey": S3_KEYS["access_key_id"], "secretKey": S3_KEYS["secret_access_key"]}
    user = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    listeners = ["s3.port.grpc"]
    listeners += [f"{n}.port{k}" for n in ("master", "volume", "filer") for k in ("", ".grpc")]
    return [
        installed("weed"),
        *["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"],
        *["-master.peers=none", "-master.volumeSizeLimitMB=16", "-volume.max=32"],
        *["-volume.minFreeSpace=0", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"],
        *["-s3", "-s3.config=s3.json", f"-s3.port={port}", "-s3.port.iceberg=0"],
        *[f"-{name}={number}" for name, number in zip(listeners, other_ports, strict=True)],
    ]


@contextmanager
def s3_server(folder):
    port, *other_ports = free_ports(8)
    if installed("weed"):
        command = seaweed_command(folder, port, other_ports)
    else:
        assert installed("moto_server"), "no weed or moto_server on PATH: run `make test`"
        command = [installed("moto_server"), "-H", "127.0.0.1", "-p", str(port)]
    options = {"endpoint": f"http://127.0.0.1:{port}", "region": "us-east-1", **S3_KEYS}
    client = boto_client(options)

    def ready():
        if not client.list_buckets()["Buckets"]:
            client.create_bucket(Bucket=BUCKET)
        return client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")

    with serving(command, folder, ready):
        # SeaweedFS lets racing writers in one by one, with pauses that add up to 40 s for eight.
        yield options | {"timeout": "150s"}


@contextmanager
def azurite(folder):
    assert AZURITE.is_dir(), "Azurite is not installed: run `make test`"
    node, port = shutil.which("node"), free_port()
    account, key = "testaccount", base64.b64encode(b"a made-up account key").decode()
    endpoint = f"http://127.0.0.1:{port}/{account}"
    command = [node, AZURITE / "azurite/dist/src/blob/main.js", "--disableTelemetry", "--silent"]
    command += ["--blobHost", "127.0.0.1", "--blobPort", str(port)]
    command += ["--inMemoryPersistence", "--skipApiVersionCheck"]

    def create_container():
        headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
        lines = ["PUT", *[""] * 11, *(f"{name}:{value}" for name, value in headers.items())]
        lines += [f"/{account}/{account}/{BUCKET}", "restype:container"]
        signature = hmac.digest(base64.b64decode(key), "\n".join(lines).encode(), "sha256")
        headers["Authorization"] = f"SharedKey {account}:{base64.b64encode(signature).decode()}"
        url = f"{endpoint}/{BUCKET}?restype=container"
        with urlopen(Request(url, headers=headers, method="PUT")) as reply:
            return reply.status == 201

    with serving(command, folder, create_container, AZURITE_ACCOUNTS=f"{account}:{key}"):
        yield {"endpoint": endpoint, "account_name": account, "account_key": key}


@asynccontextmanager
async def answering(handler):
    runner = web.ServerRunner(web.Server(handler))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


@asynccontextmanager
async def gcs_mock():
    """The XML API's GET and PUT, with its generation precondition and V4 signed links."""
    objects, key = {}, rsa.generate_private_key(65537, 2048)

    def well_signed(request):
        path, _, query = request.raw_path.partition("?")
        host = "storage.googleapis.com"  # obstore signs for this one, whatever `base_url` is
        fields = sorted(f for f in query.split("&") if not f.startswith("X-Goog-Signature="))
        canonical = f"GET\n{path}\n{'&'.join(fields)}\nhost:{host}\n\nhost\nUNSIGNED-PAYLOAD"
        scope = request.query["X-Goog-Credential"].partition("/")[2]
        digest = hashlib.sha256(canonical.encode()).hexdigest()
        text = f"GOOG4-RSA-SHA256\n{request.query['X-Goog-Date']}\n{scope}\n{digest}"
        signature = bytes.fromhex(request.query["X-Goog-Signature"])
        try:
            key.public_key().verify(signature, text.encode(), padding.PKCS1v15(), hashes.SHA256())
        except InvalidSignature:
            return False
        return True

    async def handle(request):
        body = await request.read()
        headers = {"ETag": '"the same for all"', "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
        if request.query and not well_signed(request):
            return web.Response(status=403)
        if request.method == "PUT":
            if request.headers.get("x-goog-if-generation-match") == "0" and request.path in objects:
                return web.Response(status=412)
            objects[request.path] = {"body": body, "content_type": request.content_type}
            return web.Response(headers=headers)
        if request.path not in objects:
            return web.Response(status=404)
        return web.Response(headers=headers, **objects[request.path])

    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    async with answering(handle) as url:
        account = {"private_key": pem.decode(), "private_key_id": "1", "client_email": "a@b.test"}
        # Without a key of its own, obstore asks Google to sign. The proxy keeps any such call here.
        fence = {"proxy_url": url, "proxy_excludes": "127.0.0.1"}
        yield {"service_account_key": json.dumps(account), "base_url": url, **fence}
