//! A catalog that is a file can be the wrong file.

/// The module's name makes these part of `cargo xtask conformance --backend sqlite`.
#[cfg(test)]
mod sqlite {
    use lakecull::{ErrorKind, Lake};

    /// Fails unless opening is refused with these words, and leaves the folder as it was.
    async fn refused(content: Option<&[u8]>, kind: ErrorKind, mentions: &str) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("meta.db");
        content.inspect(|content| std::fs::write(&path, content).unwrap());
        for prefix in ["ducklake:sqlite:", "ducklake:"] {
            let error = Lake::open(format!("{prefix}{}", path.display())).await.unwrap_err();
            assert_eq!(error.kind(), kind, "{error}");
            assert!(error.to_string().contains(mentions) && error.to_string().contains("meta.db"), "{error}");
        }
        assert_eq!(std::fs::read(&path).ok().as_deref(), content);
        assert_eq!(std::fs::read_dir(&folder).unwrap().count(), usize::from(content.is_some()));
    }

    #[tokio::test]
    async fn a_missing_catalog_is_not_created() {
        refused(None, ErrorKind::NotFound, "no catalog file").await;
    }

    #[tokio::test]
    async fn an_empty_file_is_no_lake() {
        refused(Some(b""), ErrorKind::NotFound, "DuckLake").await;
    }

    #[tokio::test]
    async fn a_text_file_is_no_lake() {
        refused(Some(&b"id,day\n".repeat(200)), ErrorKind::Unsupported, "not a SQLite database").await;
    }

    #[tokio::test]
    async fn a_duckdb_file_is_not_taken_for_sqlite() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, [&[7; 8][..], b"DUCK", &[0; 4084]].concat()).unwrap();
        let error = Lake::open(format!("ducklake:sqlite:{}", file.path().display())).await.unwrap_err();
        assert!(error.to_string().contains("leave out sqlite:"), "{error}");
    }
}
