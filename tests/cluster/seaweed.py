"""A SeaweedFS server whose S3 gateway asks for access keys."""

import json
import secrets

import s3fs
from botocore.exceptions import BotoCoreError

from tests.cluster.processes import LOOPBACK, Process, free_port, wait_for

INPUT_BUCKET, OUTPUT_BUCKET = "input", "output"
RIGHTS = {
    "admin": ["Admin"],
    "reader": ["Read", "List"],
    "output-only": [f"{action}:{OUTPUT_BUCKET}" for action in ("Read", "List", "Write")],
}


def loopback_options(s3_port, s3_address=LOOPBACK):
    """Options of `weed server` that put every service but S3's on a free port of 127.0.0.1."""
    ports = ("master.port", "volume.port", "filer.port")
    return [
        *(f"-{option}={LOOPBACK}" for option in ("ip", "ip.bind")),
        f"-s3.ip.bind={s3_address}",
        *(f"-{option}={free_port()}" for port in ports for option in (port, f"{port}.grpc")),
        f"-s3.port={s3_port}",
        f"-s3.port.grpc={free_port()}",
        "-s3.port.iceberg=0",
        "-master.telemetry=false",
        "-volume.minFreeSpace=100MiB",
    ]


def s3_client(endpoint, **options):
    return s3fs.S3FileSystem(
        endpoint_url=endpoint,
        client_kwargs={"region_name": "us-east-1"},
        config_kwargs={"retries": {"total_max_attempts": 1}, "signature_version": "s3v4"},
        use_listings_cache=False,
        **options,
    )


def takes_writes(fs, buckets):
    try:
        for bucket in buckets:
            fs.makedirs(bucket, exist_ok=True)
            fs.pipe_file(f"{bucket}/ready", bytes(4096))
    except (OSError, BotoCoreError):
        return False
    return True


class Seaweed:
    def __init__(self, folder, host=None, tls=None):
        """On loopback, or on one of the tests' own hosts with the certificate and key of `tls`."""
        self._host = host
        self.folder = folder
        self.keys = {name: (secrets.token_hex(10), secrets.token_hex(20)) for name in RIGHTS}
        port = free_port()
        self.endpoint = f"https://{host.address}:{port}" if host else f"http://{LOOPBACK}:{port}"
        self.fs = s3_client(self.endpoint, key=self.keys["admin"][0], secret=self.keys["admin"][1])
        self._options = loopback_options(port, host.address if host else LOOPBACK)
        self._options += [f"-s3.cert.file={tls[0]}", f"-s3.key.file={tls[1]}"] if host else []
        identities = [
            {"name": name, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": RIGHTS[name]}
            for name, (key, secret) in self.keys.items()
        ]
        folder.mkdir(parents=True)
        (folder / "identities.json").write_text(json.dumps({"identities": identities}))
        self.start()

    def start(self):
        sizes = ["-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=100"]
        command = ["weed", "server", "-dir=.", "-s3", "-s3.config=identities.json", *sizes, *self._options]
        self.process = (self._host.start if self._host else Process)(command, self.folder)

    def wait_until_ready(self):
        wait_for(lambda: takes_writes(self.fs, [INPUT_BUCKET, OUTPUT_BUCKET]), "the store", self.process)

    def environment(self, identity="admin"):
        key, secret = self.keys[identity]
        return {
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_DEFAULT_REGION": "us-east-1",
        }
