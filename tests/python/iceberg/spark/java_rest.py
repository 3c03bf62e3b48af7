"""A REST catalog whose every answer comes from Java's own handlers, in Spark's JVM and over Spark's catalog."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from iceberg.rest import refusal
from servers.stub import Request, Response

# As in the test server of Iceberg 1.10, `RESTCatalogAdapter`.
STATUSES = {
    "IllegalArgumentException": 400,
    "ValidationException": 400,
    "NoSuchNamespaceException": 404,
    "NoSuchTableException": 404,
    "UnsupportedOperationException": 406,
    "AlreadyExistsException": 409,
    "CommitFailedException": 409,
}


@dataclass
class JavaRest:
    """Routes requests to an instance of `Handlers.java`."""

    handlers: Any
    address: str = ""
    rivals: deque[Callable[[], object]] = field(default_factory=deque)
    """Each runs just before one commit."""
    refused: list[int] = field(default_factory=list)
    """The status of each commit that Java refused."""

    def answer(self, request: Request) -> Response:
        """Serves one request."""
        parts = urlsplit(request.target).path.removeprefix("/v1/").split("/")
        route = f"{request.method} " + "/".join("_" if index % 2 else part for index, part in enumerate(parts))
        namespace = parts[1] if parts[1:] else quote(request.query.get("parent", ""))
        is_commit = route == "POST namespaces/_/tables/_"
        if is_commit and self.rivals:
            self.rivals.popleft()()
        try:
            reply = self.handlers.serve(route, namespace, unquote("".join(parts[3:])), request.body.decode())
        except Exception as error:
            # pyspark turns some of Java's exceptions into its own, of the same name.
            thrown = getattr(error, "java_exception", None)
            status = STATUSES.get(thrown.getClass().getSimpleName() if thrown else type(error).__name__, 500)
            self.refused += [status] if is_commit else []
            return refusal(status, thrown.getMessage() if thrown else str(error))
        return Response(200, reply.encode())
