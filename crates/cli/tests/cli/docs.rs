use crate::sandbox::{LAKE, Sandbox};

/// The page's shell blocks, as one script.
fn commands_of(page: &str) -> String {
    let text = std::fs::read_to_string(format!("{}/../../{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    text.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap()).collect()
}

#[test]
fn the_recipes_do_what_they_say() {
    let sandbox = Sandbox::empty();
    let output = sandbox.shell(&commands_of("docs/recipes.md")).exits(0).stdout;
    for claim in [
        "would delete 2 of 6 rows",
        "already done: snapshot 4",
        "restored 1 row",
        "updated 1, inserted 1 and deleted 1 row",
        "complete: a second search",
    ] {
        assert!(output.contains(claim), "{claim} is missing from:\n{output}");
    }
    let scanned = sandbox.run(&["scan", LAKE, "events", "--columns", "day,user_id"]).exits(0).stdout;
    let mut rows: Vec<&str> = scanned.lines().skip(1).collect();
    rows.sort_unstable();
    assert_eq!(rows, ["2026-03-01,031", "2026-03-02,012", "2026-03-02,044", "2026-03-02,058"]);
}
