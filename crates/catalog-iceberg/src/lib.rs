//! Apache Iceberg catalogs for lakecull.
