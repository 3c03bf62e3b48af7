//! Folders, which only local disk has apart from the files in them.

use std::path::Path;
use std::{fs, io};

use lakecull_core::Result;

use crate::Storage;
use crate::local::if_present;
use crate::routes::Target;

impl Storage {
    /// Every folder below one that ends in `/`, empty ones included. Each starts with `folder`, and ends in `/`.
    pub async fn list_folders(&self, folder: &str) -> Result<Vec<String>> {
        let Target::Local(path) = self.target(folder)? else { return Ok(Vec::new()) };
        let base = folder.to_owned();
        self.on_disk("list", folder, move || below(&path.join("."), base)).await
    }
}

/// Links to folders are not followed, since they can loop.
fn below(root: &Path, base: String) -> io::Result<Vec<String>> {
    let (mut found, mut waiting) = (Vec::new(), vec![(root.to_owned(), base)]);
    while let Some((folder, location)) = waiting.pop() {
        for entry in if_present(fs::read_dir(folder))?.into_iter().flatten() {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                let inner = format!("{location}{}/", entry.file_name().to_string_lossy());
                found.push(inner.clone());
                waiting.push((entry.path(), inner));
            }
        }
    }
    Ok(found)
}
