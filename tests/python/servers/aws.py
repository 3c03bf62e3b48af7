"""A stub of S3, STS, SSO and a container's credential service. botocore judges every signature that it is sent."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from pyiceberg.io.pyarrow import PyArrowFileIO

from .stub import Request, Response, stub

AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 Credential=(.+)/\d+/(.+)/(.+)/aws4_request, SignedHeaders=(.+), .+=(\w+)")
FAR_OFF = "2999-01-01T00:00:00Z"
STAMPS = {"ETag": '"1"', "Last-Modified": "Wed, 01 Jan 2025 00:00:00 GMT"}


def secret_of(key: str) -> str:
    """The secret that goes with an access key id."""
    return f"secret/of+{key}"


def token_of(key: str) -> str | None:
    """The session token that goes with a temporary key, whose id starts as those of AWS do."""
    return f"token/of+{key}=" if key.startswith("ASIA") else None


def signer_of(request: Request, service: str) -> str | None:
    """`KEY@REGION` if botocore makes the same signature for the request as it arrived."""
    parts = AUTHORIZATION.fullmatch(request.headers.get("Authorization", ""))
    if not parts or parts[3] != service or request.headers.get("X-Amz-Security-Token") != token_of(parts[1]):
        return None
    digest = hashlib.sha256(request.body).hexdigest()
    allowed = (digest, "UNSIGNED-PAYLOAD") if service == "s3" else (digest,)
    names = parts[4].split(";")
    needed = {"host", *(name.lower() for name in request.headers if name.lower().startswith("x-amz-"))}
    if request.headers.get("X-Amz-Content-SHA256", digest) not in allowed or needed - {"x-amz-user-agent", *names}:
        return None
    url = f"http://{request.headers['Host']}{urlsplit(request.target).path}"
    headers = {name: request.headers[name] for name in names}
    again = AWSRequest(request.method, url, headers, request.body, request.query)
    again.context["timestamp"] = request.headers["X-Amz-Date"]
    auth = (S3SigV4Auth if service == "s3" else SigV4Auth)(
        Credentials(parts[1], secret_of(parts[1])), service, parts[2]
    )
    signature = auth.signature(auth.string_to_sign(again, auth.canonical_request(again)), again)
    return f"{parts[1]}@{parts[2]}" if signature == parts[5] else None


def sign_remotely(request: Request, key: str, secret: str) -> Response:
    """Answers a client of Iceberg's remote signing protocol with botocore's signature."""
    asked = json.loads(request.body)
    url = urlsplit(asked["uri"])
    headers = {name: ",".join(values) for name, values in asked["headers"].items()}
    query = Request("", asked["uri"], request.headers, b"").query
    unsigned = AWSRequest(asked["method"], url._replace(query="").geturl(), headers, params=query)
    SigV4AsGiven(Credentials(key, secret), "s3", asked["region"]).add_auth(unsigned)
    signed = {name: [value] for name, value in unsigned.headers.items()}
    return Response(200, {"uri": asked["uri"], "headers": signed | {"Cache-Control": ["private"]}})


class SigV4AsGiven(S3SigV4Auth):  # type: ignore[misc]
    """A remote signer never sees the content."""

    def _should_sha256_sign_payload(self, request: Any) -> bool:
        return False


class BucketFolders(PyArrowFileIO):
    """Lets pyiceberg reach the stub's objects as the files that they are, below the property `buckets`."""

    @staticmethod
    def parse_location(location: str, properties: Mapping[str, Any] = {}) -> tuple[str, str, str]:
        return "file", "", location.replace("s3://", f"{properties['buckets']}/").removeprefix("file://")


@dataclass
class Aws:
    """The stub's state. Objects are files below `buckets`."""

    home: Path
    url: str = ""
    signers: set[str] = field(default_factory=set)
    """Who has been served by S3, as `signer_of` names them."""
    denied: list[str] = field(default_factory=list)
    """The requests that S3 refused."""
    asked: list[dict[str, str | None]] = field(default_factory=list)
    """The requests for credentials."""

    @property
    def buckets(self) -> Path:
        """The folder of the buckets."""
        return self.home / "buckets"

    @property
    def environment(self) -> dict[str, str]:
        """Variables that leave a client no way to any other server, nor to the developer's own files."""
        return {
            "HOME": str(self.home),
            "HTTPS_PROXY": self.url,
            "AWS_ENDPOINT_URL": self.url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": self.url,
            "AWS_METADATA_ENDPOINT": self.url,
        }

    def keys(self, key: str, prefix: str = "s3") -> dict[str, str]:
        """A key under Iceberg's names."""
        token = {f"{prefix}.session-token": token} if (token := token_of(key)) else {}
        return {f"{prefix}.access-key-id": key, f"{prefix}.secret-access-key": secret_of(key), **token}

    def variables(self, key: str) -> dict[str, str]:
        """A key under the names of the AWS tools."""
        return {
            name.upper().translate(str.maketrans(".-", "__")): value for name, value in self.keys(key, "aws").items()
        }

    def write(self, name: str, text: str) -> Path:
        """A file below `~/.aws`."""
        path = self.home / ".aws" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def answer(self, request: Request) -> Response:
        """Serves one request."""
        if request.path.startswith("/latest/"):
            self.asked.append({"service": "instance"})
            return Response(404)
        if request.path == "/container":
            self.asked.append({"service": "container"})
            return Response(200, temporary("ASIACONTAINER") | {"Token": token_of("ASIACONTAINER")})
        if request.path == "/federation/credentials":
            return self._sso(request)
        return self._sts(request) if request.path == "/" else self._s3(request)

    def _sso(self, request: Request) -> Response:
        self.asked.append({"service": "sso", "token": request.headers["x-amz-sso_bearer_token"], **request.query})
        keys = {name[0].lower() + name[1:]: value for name, value in temporary("ASIASSO").items()}
        return Response(200, {"roleCredentials": keys | {"expiration": 32_000_000_000_000}})

    def _sts(self, request: Request) -> Response:
        form = request.form
        told: dict[str, str | None] = {
            name: form[name] for name in ("RoleArn", "ExternalId", "WebIdentityToken") if name in form
        }
        self.asked.append({"service": "sts", "by": signer_of(request, "sts"), **told})
        if form["RoleArn"].endswith("/forbidden"):
            error = "<Error><Code>AccessDenied</Code><Message>not for you</Message></Error>"
            return Response(403, f"<ErrorResponse>{error}</ErrorResponse>".encode())
        keys = "".join(f"<{name}>{value}</{name}>" for name, value in temporary("ASIAROLE").items())
        result = f"<{form['Action']}Result><Credentials>{keys}</Credentials></{form['Action']}Result>"
        return Response(200, f"<{form['Action']}Response>{result}</{form['Action']}Response>".encode())

    def _s3(self, request: Request) -> Response:
        bucket, _, key = request.path[1:].partition("/")
        signer, path = signer_of(request, "s3"), self.buckets / bucket / key
        # S3 Tables takes only these, and the calls of an upload in parts.
        is_allowed = not bucket.endswith("--table-s3") or (key and request.method in ("GET", "HEAD", "PUT"))
        if not signer or signer.startswith("ASIAEXPIRED") or not is_allowed:
            self.denied.append(f"{request.method} {request.target}")
            return Response(403, b"<Error><Code>AccessDenied</Code></Error>")
        self.signers.add(signer)
        if not key:
            return self._bucket(request, path)
        if request.method == "PUT":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(request.body)
            return Response(200, b"", STAMPS)
        if not path.is_file():
            return Response(404)
        content = path.read_bytes()
        if not (wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))):
            return Response(200, content, STAMPS)
        start, end = int(wanted[1]), min(int(wanted[2]) + 1, len(content))
        return Response(206, content[start:end], STAMPS | {"Content-Range": f"bytes {start}-{end - 1}/{len(content)}"})

    def _bucket(self, request: Request, folder: Path) -> Response:
        if "delete" in request.query:
            keys = [key.text or "" for key in ElementTree.fromstring(request.body).findall(".//{*}Key")]
            for key in keys:
                (folder / key).unlink(missing_ok=True)
            removed = "".join(f"<Deleted><Key>{escape(key)}</Key></Deleted>" for key in keys)
            return Response(200, f"<DeleteResult>{removed}</DeleteResult>".encode())
        if "list-type" not in request.query:
            return Response(501)
        listed = "".join(
            f"<Contents><Key>{escape(str(path.relative_to(folder)))}</Key><Size>{path.stat().st_size}</Size>"
            "<LastModified>2025-01-01T00:00:00Z</LastModified></Contents>"
            for path in sorted((folder / request.query.get("prefix", "")).rglob("*"))
            if path.is_file()
        )
        return Response(200, f"<ListBucketResult>{listed}</ListBucketResult>".encode())


def temporary(key: str) -> dict[str, Any]:
    """Credentials as STS spells them."""
    return {"AccessKeyId": key, "SecretAccessKey": secret_of(key), "SessionToken": token_of(key), "Expiration": FAR_OFF}


@contextmanager
def aws_stub(home: Path) -> Iterator[Aws]:
    """Serves on a free loopback port, and keeps its files in `home`."""
    server = Aws(home)
    with stub(server.answer) as server.url:
        yield server
