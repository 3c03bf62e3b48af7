//! MySQL catalogs for lakecull.
