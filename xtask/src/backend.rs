use clap::{Args, ValueEnum};

/// A kind of catalog.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Backend {
    Sqlite,
    Postgres,
    Mysql,
    Duckdb,
    Iceberg,
}

impl Backend {
    /// The DuckLake catalogs that DuckDB can keep open beside lakecull, as most Python suites need.
    pub(crate) const DUCKLAKE: [Self; 3] = [Self::Sqlite, Self::Postgres, Self::Mysql];
    pub(crate) const ALL: [Self; 5] = [Self::Sqlite, Self::Postgres, Self::Mysql, Self::Duckdb, Self::Iceberg];

    /// Also the name of its feature.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
            Self::Duckdb => "duckdb",
            Self::Iceberg => "iceberg",
        }
    }

    /// The backends that another program's arguments mention, so that their servers can be started for it.
    pub(crate) fn named_in(arguments: &[String]) -> Vec<Self> {
        let words = || arguments.iter().flat_map(|argument| argument.split(['=', ',']));
        Self::ALL.into_iter().filter(|backend| words().any(|word| word == backend.name())).collect()
    }
}

#[derive(Args, Default)]
pub(crate) struct Selection {
    /// Only these backends
    #[arg(long, value_delimiter = ',')]
    pub(crate) backend: Vec<Backend>,
}

impl Selection {
    pub(crate) fn or<'a>(&'a self, default: &'a [Backend]) -> &'a [Backend] {
        if self.backend.is_empty() { default } else { &self.backend }
    }
}
