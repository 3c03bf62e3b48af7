"""Vended storage settings, against a loopback S3 that keeps objects in memory and records each request."""

import base64
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

ROWS = "SELECT i AS id FROM range(10) t(i)"
CUSTOMER_KEY = base64.b64encode(b"k" * 32).decode()


class Bucket(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        self.server.objects[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.reply(200, b"")

    def do_GET(self):
        content = self.server.objects[self.path]
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            first, last = int(wanted[1]), min(int(wanted[2]), len(content) - 1)
            self.reply(206, content[first : last + 1], {"Content-Range": f"bytes {first}-{last}/{len(content)}"})
        else:
            self.reply(200, content)

    do_HEAD = do_GET

    def reply(self, status, content, headers=None):
        self.server.requests.append((self.command, self.headers))
        self.send_response(status)
        stamps = {"ETag": '"1"', "Last-Modified": "Wed, 01 Jan 2025 00:00:00 GMT"}
        for name, value in {"Content-Length": len(content), **stamps, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def s3():
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.objects, server.requests, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def table(rest, s3):
    """Its data files go to the bucket, for which the environment has a key of its own."""
    rest.catalog.create([ROWS + " LIMIT 0"], properties={"write.data.path": "s3a://old/data"})
    keys = {"AWS_ACCESS_KEY_ID": "ambient", "AWS_SECRET_ACCESS_KEY": "ambient-secret"}
    return rest.table(AWS_ENDPOINT_URL=s3.url, AWS_METADATA_ENDPOINT=s3.url, **keys)


def access_keys(s3):
    return {re.search("Credential=([^/]*)", headers["Authorization"])[1] for _, headers in s3.requests}


@pytest.mark.parametrize("form", ["config", "storage-credentials"])
def test_vended_keys_reach_files_outside_the_tables_folders_in_any_spelling(rest, s3, table, form):
    settings = {"s3.endpoint": s3.url, "s3.access-key-id": "vended", "s3.secret-access-key": "vended-secret"}
    scoped = [{"prefix": prefix, "config": settings} for prefix in ("s3://old/", "s3://new/")]
    rest.vended = {form: settings if form == "config" else scoped}
    table.cull("append", "--from", table.parquet(ROWS))
    table.cull("delete", "--where", "id = 1")
    with table.edit() as metadata:
        metadata["properties"]["write.data.path"] = "s3://new/data"
    table.cull("delete", "--where", "id = 2")
    assert table.read("lakecull")["id"].to_pylist() == [0, *range(3, 10)]
    assert access_keys(s3) == {"vended"}


@pytest.mark.parametrize(
    ("kind", "key", "expected"),
    [
        ("s3", None, {"": "AES256"}),
        ("kms", "my-key", {"": "aws:kms", "-aws-kms-key-id": "my-key"}),
        ("dsse-kms", "my-key", {"": "aws:kms:dsse", "-aws-kms-key-id": "my-key"}),
        ("custom", CUSTOMER_KEY, {"-customer-algorithm": "AES256", "-customer-key": CUSTOMER_KEY}),
    ],
)
def test_every_new_file_is_encrypted_as_the_catalog_says(rest, s3, table, kind, key, expected):
    rest.vended = {"config": {"s3.sse.type": kind, "s3.sse.key": key}}
    table.cull("append", "--from", table.parquet(ROWS))
    table.cull("delete", "--where", "id = 1")
    table.cull("delete", "--where", "id = 2", "--mode", "copy-on-write")
    assert [method for method, _ in s3.requests].count("PUT") == 3
    for method, headers in s3.requests:
        if method == "PUT" or kind == "custom":
            assert {end: headers[f"x-amz-server-side-encryption{end}"] for end in expected} == expected
    assert access_keys(s3) == {"ambient"}
