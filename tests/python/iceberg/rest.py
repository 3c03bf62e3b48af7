"""A loopback REST catalog over pyiceberg's, into which faults can be put.

pyiceberg parses each commit, checks its requirements and applies its updates.
"""

import json
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from pyiceberg.exceptions import (
    CommitFailedException,
    NamespaceAlreadyExistsError,
    NoSuchNamespaceError,
    NoSuchTableError,
    TableAlreadyExistsError,
)
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import CommitTableRequest
from pyiceberg.table.update import update_table_metadata
from pyiceberg.typedef import IcebergBaseModel

from servers.stub import Request, Response, stub

from .catalog import Catalog
from .table import Record, Table

Reply = tuple[int, Record]
PAGE_SIZE = 2


@dataclass(frozen=True)
class Fault:
    """What happens to one commit request."""

    status: int | None = None
    """The answer that it gets instead of the true one; 0 hangs up without any."""
    applied: bool = True
    before: Callable[[], object] = lambda: None
    """Runs while the request waits, so a rival that it starts is certain to win the race."""


@dataclass
class RestServer:
    """The server's settings, which a test may change at any time, and what it has seen."""

    catalog: Catalog
    url: str = ""
    prefix: str = ""
    tokens: set[str] | None = None
    """The bearer tokens that it accepts; none asks for no authentication."""
    client: dict[str, str] = field(default_factory=dict)
    """The form that earns an OAuth2 token."""
    vended: Record = field(default_factory=dict)
    """Added to a loaded table, for clients that ask for credentials."""
    gate: Callable[[Request], object] = lambda request: None
    """Sees each request first, and answers it by returning a `Response`."""
    faults: deque[Fault] = field(default_factory=deque)
    requests: list[str] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def table(self, name: str = "t", **env: str) -> Table:
        """A table that lakecull reaches through this server."""
        table = self.catalog.table(name)
        table.address, table.env = f"iceberg:{self.url}", env
        return table

    def answer(self, method: str, target: str, headers: Any, body: bytes) -> Reply:
        """Serves one request."""
        self.requests.append(f"{method} {target}")
        url = urlsplit(target)
        if url.path == "/v1/oauth/tokens":
            return self._grant({key: value for key, [value] in parse_qs(body.decode()).items()})
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        if self.tokens is not None and token not in self.tokens:
            return _error(401, f"the token '{token}' is not valid")
        if url.path == "/v1/config":
            return 200, {"defaults": {}, "overrides": {"prefix": self.prefix} if self.prefix else {}}
        root = f"/v1/{self.prefix}/" if self.prefix else "/v1/"
        if not url.path.startswith(root):
            return _error(400, "wrong prefix")
        parts = [unquote(part).replace("\x1f", ".") for part in url.path.removeprefix(root).split("/")]
        vends = "vended-credentials" in headers.get("X-Iceberg-Access-Delegation", "")
        try:
            return self._route(method, parts, parse_qs(url.query), json.loads(body or "{}"), vends)
        except (NoSuchNamespaceError, NoSuchTableError) as error:
            return _error(404, str(error), type(error).__name__.replace("Error", "Exception"))
        except (CommitFailedException, NamespaceAlreadyExistsError, TableAlreadyExistsError) as error:
            return _error(409, str(error))
        except ValueError as error:
            return _error(400, str(error))

    def _grant(self, form: dict[str, str]) -> Reply:
        if self.tokens is None or form != {"grant_type": "client_credentials", **self.client}:
            return 401, {"error": "invalid_client", "error_description": f"no client like {form}"}
        self.tokens.add(token := f"granted-{len(self.requests)}")
        return 200, {"access_token": token, "token_type": "bearer"}

    def _route(self, method: str, parts: list[str], query: dict[str, list[str]], body: Record, vends: bool) -> Reply:
        catalog = self.catalog.pyiceberg
        match [method.replace("HEAD", "GET"), *parts]:
            case ["GET", "namespaces"]:
                parent = query.get("parent", [""])[0].replace("\x1f", ".")
                return _page("namespaces", catalog.list_namespaces(parent or ()), query)
            case ["POST", "namespaces"]:
                catalog.create_namespace(tuple(body["namespace"]))
                return 200, body
            case ["GET", "namespaces", space]:
                return 200, {"namespace": space.split("."), "properties": catalog.load_namespace_properties(space)}
            case ["GET", "namespaces", space, "tables"]:
                names = [{"namespace": name[:-1], "name": name[-1]} for name in catalog.list_tables(space)]
                return _page("identifiers", names, query)
            case ["POST", "namespaces", space, "tables"]:
                return self._create(space, body)
            case ["GET", "namespaces", space, "tables", name]:
                return 200, self._load((space, name)) | (self.vended if vends else {})
            case ["POST", "namespaces", space, "tables", name]:
                return self._commit_with_fault((space, name), body)
            case ["DELETE", "namespaces", space, "tables", name]:
                catalog.drop_table(f"{space}.{name}")
                return 200, {}
            case ["POST", "transactions", "commit"]:
                for change in body["table-changes"]:
                    self._commit((".".join(change["identifier"]["namespace"]), change["identifier"]["name"]), change)
                return 200, {}
        return _error(400, f"no route for {method} {parts}")

    def _load(self, identifier: tuple[str, str]) -> Record:
        location = self.catalog.pointer(identifier)
        if location is None:
            raise NoSuchTableError(f"no table {identifier}")
        return {"metadata-location": location, "metadata": json.loads(self.catalog.read(location)), "config": {}}

    def _create(self, space: str, body: Record) -> Reply:
        properties = dict(body["properties"])
        version = int(properties.pop("format-version", 2))
        schema, spec = Schema.model_validate(body["schema"]), PartitionSpec.model_validate(body["partition-spec"])
        identifier = space, body["name"]
        self.catalog.pyiceberg.create_table(
            ".".join(identifier), schema, body.get("location"), spec, properties=properties
        )
        Table(self.catalog, identifier, "").upgrade(version)
        return 200, self._load(identifier)

    def _commit_with_fault(self, identifier: tuple[str, str], body: Record) -> Reply:
        fault = self.faults.popleft() if self.faults else Fault()
        fault.before()
        committed = self._commit(identifier, body) if fault.applied else {}
        return (200, committed) if fault.status is None else _error(fault.status, "an injected fault")

    def _commit(self, identifier: tuple[str, str], body: Record) -> Record:
        request = CommitTableRequest.model_validate(body | {"identifier": {"namespace": [identifier[0]], "name": "-"}})
        with self.lock:
            table = self.catalog.pyiceberg.load_table(".".join(identifier))
            for requirement in request.requirements:
                requirement.validate(table.metadata)
            updated = update_table_metadata(table.metadata, request.updates, metadata_location=table.metadata_location)
            # The subclass for version 3 declines to write itself.
            self.catalog.swap(table.metadata_location, json.loads(IcebergBaseModel.model_dump_json(updated)))
            return self._load(identifier)


def refusal(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    """An error in the protocol's form, for a gate."""
    return Response(*_error(status, message), headers or {})


def _error(status: int, message: str, kind: str = "Exception") -> Reply:
    return status, {"error": {"message": message, "type": kind, "code": status}}


def _page(key: str, items: list[Any], query: dict[str, list[str]]) -> Reply:
    start = int(query.get("pageToken", ["0"])[0])
    token = str(start + PAGE_SIZE) if start + PAGE_SIZE < len(items) else None
    return 200, {key: items[start : start + PAGE_SIZE]} | ({"next-page-token": token} if token else {})


@contextmanager
def rest_server(catalog: Catalog) -> Iterator[RestServer]:
    """Serves a catalog on a free loopback port."""
    server = RestServer(catalog)

    def serve(request: Request) -> Response:
        early = server.gate(request)
        if isinstance(early, Response):
            return early
        return Response(*server.answer(request.method, request.target, request.headers, request.body))

    with stub(serve) as server.url:
        yield server
