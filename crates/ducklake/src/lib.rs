//! The DuckLake catalog tables and commit protocol of lakecull.
