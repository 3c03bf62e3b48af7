"""The lakecull process against DuckDB, broken connections, signals and real deployments of PostgreSQL."""
