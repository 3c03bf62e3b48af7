//! PostgreSQL catalogs for lakecull.
