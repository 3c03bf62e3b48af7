use std::fs;
use std::path::Path;

/// The modules of `predicate`, in the order of the table in its documentation.
#[rustfmt::skip]
const LAYERS: [&str; 15] = [
    "error", "syntax", "parse", "keys", "like", "function", "bound", "bind", "evaluate", "statistics", "unbound",
    "builder", "expression", "subquery", "history",
];

#[test]
fn no_module_imports_from_a_later_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/predicate");
    for (index, layer) in LAYERS.iter().enumerate() {
        let files = match fs::read_dir(root.join(layer)) {
            Ok(entries) => entries.map(|entry| entry.unwrap().path()).collect(),
            Err(_) => vec![root.join(format!("{layer}.rs"))],
        };
        for file in files {
            let source = fs::read_to_string(&file).unwrap();
            for later in &LAYERS[index + 1..] {
                for import in [format!("use super::{later}"), format!("use crate::predicate::{later}")] {
                    let found = source.contains(&format!("{import}::")) || source.contains(&format!("{import};"));
                    assert!(!found, "{} has `{import}`", file.display());
                }
            }
        }
    }
}
