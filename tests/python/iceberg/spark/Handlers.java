// Iceberg keeps its JSON mapper private to this package.
package org.apache.iceberg.rest;

import java.io.IOException;
import java.util.List;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.SupportsNamespaces;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.rest.requests.CreateNamespaceRequest;
import org.apache.iceberg.rest.requests.CreateTableRequest;
import org.apache.iceberg.rest.requests.UpdateTableRequest;
import org.apache.iceberg.rest.responses.ConfigResponse;

/** The calls of the REST protocol, from JSON to JSON, through Iceberg's own parsers and handlers. */
public final class Handlers {
  private final Catalog tables;
  private final SupportsNamespaces namespaces;

  public Handlers(Catalog catalog) {
    tables = catalog;
    namespaces = (SupportsNamespaces) catalog;
  }

  /** Serves a route such as "GET namespaces/_/tables". The namespace is escaped as in a URL, and may be empty. */
  public String serve(String route, String namespace, String table, String body) throws IOException {
    Namespace space = namespace.isEmpty() ? Namespace.empty() : RESTUtil.decodeNamespace(namespace);
    Object reply = switch (route) {
      case "GET config" -> ConfigResponse.builder().build();
      case "GET namespaces" -> CatalogHandlers.listNamespaces(namespaces, space);
      case "POST namespaces" -> CatalogHandlers.createNamespace(namespaces, read(body, CreateNamespaceRequest.class));
      case "GET namespaces/_" -> CatalogHandlers.loadNamespace(namespaces, space);
      case "GET namespaces/_/tables" -> CatalogHandlers.listTables(tables, space);
      case "POST namespaces/_/tables" -> CatalogHandlers.createTable(tables, space, read(body, CreateTableRequest.class));
      case "GET namespaces/_/tables/_" -> CatalogHandlers.loadTable(tables, TableIdentifier.of(space, table));
      case "POST namespaces/_/tables/_" ->
          CatalogHandlers.updateTable(tables, TableIdentifier.of(space, table), read(body, UpdateTableRequest.class));
      case "DELETE namespaces/_/tables/_" -> {
        CatalogHandlers.dropTable(tables, TableIdentifier.of(space, table));
        yield List.of();
      }
      default -> throw new UnsupportedOperationException(route);
    };
    return RESTObjectMapper.mapper().writeValueAsString(reply);
  }

  private static <T extends RESTRequest> T read(String body, Class<T> type) throws IOException {
    T request = RESTObjectMapper.mapper().readValue(body, type);
    request.validate();
    return request;
  }
}
