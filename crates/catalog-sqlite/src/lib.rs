//! SQLite catalogs for lakecull.
