//! The conformance suite, on every backend that lakecull ships.
//!
//! Those that need a server or a program are ignored by `cargo test`. `cargo xtask conformance` provides it and runs them.

mod format_1_1;
mod released;
mod sqlite_files;

use lakecull_tests::{Database, DuckLakeOn, IcebergOn, conformance};

conformance!(sqlite, DuckLakeOn(Database::sqlite()), [every_format, ducklake, slow]);

conformance!(
    #[ignore = "needs PostgreSQL; `cargo xtask conformance` starts it"]
    postgres,
    DuckLakeOn(Database::postgres()),
    [every_format, ducklake, slow]
);

conformance!(
    #[ignore = "needs MySQL; `cargo xtask conformance` starts it"]
    mysql,
    DuckLakeOn(Database::mysql()),
    [every_format, ducklake, slow]
);

conformance!(
    #[ignore = "needs the duckdb program; `cargo xtask conformance` installs it"]
    duckdb_file,
    DuckLakeOn(Database::duckdb()),
    [every_format, ducklake, slow]
);

mod iceberg {
    use super::*;

    conformance!(v2, IcebergOn(Database::sqlite(), 2), [every_format, iceberg, slow]);
    conformance!(v3, IcebergOn(Database::sqlite(), 3), [every_format, iceberg, slow]);
    conformance!(
        #[ignore = "needs PostgreSQL; `cargo xtask conformance` starts it"]
        v3_on_pg,
        IcebergOn(Database::postgres(), 3),
        [every_format, iceberg]
    );
}
