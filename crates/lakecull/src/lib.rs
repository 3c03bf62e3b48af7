//! Deletes rows from DuckLake and Apache Iceberg tables.
