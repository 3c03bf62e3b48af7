"""A bucket with versioning on the test server. pyarrow has no calls for versions, so these are signed here."""

import hashlib
import hmac
import http.client
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self
from urllib.parse import quote
from xml.etree import ElementTree

from .seaweed import S3


@dataclass(frozen=True)
class VersionedBucket:
    """One bucket of a server."""

    s3: S3
    name: str

    @classmethod
    def create(cls, s3: S3, name: str) -> Self:
        """A new bucket, with versioning switched on."""
        bucket = cls(s3, name)
        bucket._request("PUT", "", {})
        enabled = b"<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"
        bucket._request("PUT", "", {"versioning": ""}, enabled)
        return bucket

    def versions(self) -> list[tuple[str, bytes]]:
        """The key and content of every version of every object. A delete marker has no content."""
        listing = ElementTree.fromstring(self._request("GET", "", {"versions": ""}))
        assert listing.findtext("{*}IsTruncated") == "false"
        found = [(marker.findtext("{*}Key", ""), b"") for marker in listing.findall("{*}DeleteMarker")]
        for version in listing.findall("{*}Version"):
            key, id = version.findtext("{*}Key", ""), version.findtext("{*}VersionId", "")
            if not key.endswith("/"):
                found.append((key, self._request("GET", f"/{key}", {"versionId": id})))
        return found

    def unfinished_uploads(self) -> list[str]:
        """The key of each upload that was begun in parts, and neither completed nor aborted."""
        listing = ElementTree.fromstring(self._request("GET", "", {"uploads": ""}))
        return [upload.findtext("{*}Key", "") for upload in listing.findall("{*}Upload")]

    def _request(self, method: str, key: str, query: dict[str, str], body: bytes = b"") -> bytes:
        now, digest = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ"), hashlib.sha256(body).hexdigest()
        path, pairs = quote(f"/{self.name}{key}"), "&".join(f"{k}={quote(v, '')}" for k, v in sorted(query.items()))
        headers = {"host": f"127.0.0.1:{self.s3.port}", "x-amz-content-sha256": digest, "x-amz-date": now}
        lines, names = "".join(f"{k}:{v}\n" for k, v in headers.items()), ";".join(headers)
        request = hashlib.sha256("\n".join([method, path, pairs, lines, names, digest]).encode()).hexdigest()
        scope = f"{now[:8]}/{self.s3.region}/s3/aws4_request"
        signature = f"AWS4{self.s3.secret}".encode()
        for part in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{request}"):
            signature = hmac.digest(signature, part.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.s3.key}/{scope}, SignedHeaders={names}, Signature={signature.hex()}"
        )
        with closing(http.client.HTTPConnection("127.0.0.1", self.s3.port, timeout=60)) as connection:
            connection.request(method, f"{path}?{pairs}".rstrip("?"), body, headers)
            reply = connection.getresponse()
            content = reply.read()
        assert reply.status < 300, content
        return content
