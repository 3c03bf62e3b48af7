"""An S3 server: SeaweedFS."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pyarrow import fs

from .process import free_ports, program, scratch, serving


@dataclass(frozen=True)
class S3:
    """A server with one bucket, and all that each client needs, so that none looks for credentials elsewhere."""

    port: int
    iceberg_port: int = 0
    bucket: str = "lake"
    key: str = "lakecull"
    secret: str = "s3-secret-for-tests"
    region: str = "us-east-1"

    @property
    def endpoint(self) -> str:
        """The server's URL."""
        return f"http://127.0.0.1:{self.port}"

    @property
    def environment(self) -> dict[str, str]:
        """Variables for lakecull, which blank or override those of the developer's own account."""
        return {
            "AWS_ENDPOINT": self.endpoint,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_SESSION_TOKEN": "",
            "AWS_REGION": self.region,
        }

    @property
    def duckdb_secret(self) -> str:
        """The statement that gives DuckDB's httpfs access."""
        return (
            f"CREATE OR REPLACE SECRET s3 (TYPE s3, KEY_ID '{self.key}', SECRET '{self.secret}', "
            f"REGION '{self.region}', ENDPOINT '127.0.0.1:{self.port}', URL_STYLE 'path', USE_SSL false)"
        )

    def filesystem(self) -> Any:
        """A pyarrow file system, whose paths start with the bucket."""
        return fs.S3FileSystem(
            access_key=self.key,
            secret_key=self.secret,
            region=self.region,
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
        )

    def objects(self, prefix: str) -> set[str]:
        """The URL of each object below a folder's URL."""
        below = fs.FileSelector(prefix.partition("://")[2], recursive=True, allow_not_found=True)
        return {f"s3://{entry.path}" for entry in self.filesystem().get_file_info(below) if entry.is_file}


@contextmanager
def seaweed(iceberg: bool = False) -> Iterator[S3]:
    """Starts a server that checks signatures, and on request its Iceberg REST catalog. This takes several seconds, so
    share one between tests."""
    names = [f"{service}.port{kind}" for service in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    names += ["s3.port.iceberg"] if iceberg else []
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    s3 = S3(ports["s3.port"], ports.get("s3.port.iceberg", 0))

    def probe() -> None:
        filesystem = s3.filesystem()
        filesystem.create_dir(s3.bucket)
        with filesystem.open_output_stream(f"{s3.bucket}/ready") as ready:
            ready.write(b"x" * 10_000)

    with scratch() as folder:
        credentials = [{"accessKey": s3.key, "secretKey": s3.secret}]
        identity = {"name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        settings = {
            **ports,
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "filer.localSocket": folder / "filer.sock",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 256,
            "s3.config": folder / "s3.json",
            "s3.localSocket": folder / "s3.sock",
            "s3.port.iceberg": s3.iceberg_port,
            "volume.max": 64,
            "volume.minFreeSpace": "100MiB",
        }
        command = [program("weed"), "server", "-s3", *(f"-{name}={value}" for name, value in settings.items())]
        with serving(command, folder, probe):
            yield s3
