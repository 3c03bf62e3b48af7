use serde_json::json;

use crate::sandbox::{LAKE, Sandbox};

#[test]
fn tables_and_describe_count_rows_files_and_what_maintenance_would_gain() {
    let sandbox = Sandbox::with_table();
    sandbox.on_table("delete", &["--where", "id < 1500"]).exits(0);
    let listed = sandbox.run(&["tables", LAKE]).exits(0).stdout;
    let cells: Vec<Vec<&str>> = listed.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(cells[0], ["table", "rows", "size", "files", "masked"]);
    assert_eq!([cells[1][0], cells[1][1], cells[1][4], cells[1][5]], ["main.t", "1,500", "2", "25.0%"]);

    let text = sandbox.on_table("describe", &[]).exits(0).stdout;
    for line in ["  part  BIGINT\n", "partitioned by: part\n", "masked: 500 rows (25.0%)", "without 500 deleted rows"] {
        assert!(text.contains(line), "{line} is missing from:\n{text}");
    }
    let promised = sandbox.on_table("describe", &["--json"]).exits(0).json();
    sandbox.run(&["expire", LAKE, "--older-than", "0s"]).exits(0);
    let freed = sandbox.run(&["cleanup", LAKE, "--older-than", "0s", "--json"]).exits(0).json();
    assert_eq!((&promised["past_files"], &promised["past_bytes"]), (&json!(1), &freed["bytes_freed"]));
}

#[test]
fn a_scan_takes_a_limit_and_keys() {
    let sandbox = Sandbox::with_table();
    let lines = |limit| sandbox.on_table("scan", &["--limit", limit]).exits(0).stdout.lines().count();
    assert_eq!(["0", "7", "1001", "5000"].map(lines), [1, 8, 1002, 3001]);
    assert_eq!(sandbox.on_table("scan", &["--limit", "7", "--count"]).exits(0).stdout, "7\n");

    sandbox.write("people.csv", "mail,n\nAda@x.org,1\nbo@x.org,2\ncy@x.org,3\n");
    sandbox.run(&["append", LAKE, "people", "--from", "people.csv", "--create"]).exits(0);
    sandbox.run(&["delete", LAKE, "people", "--where", "n = 2"]).exits(0);
    sandbox.write("keys.csv", "address\nada@x.org\nbo@x.org\n");
    let found = |flags: &[&str]| {
        let scan = ["scan", LAKE, "people", "--keys", "keys.csv", "--on", "address=mail", "--columns", "n"];
        sandbox.run(&[&scan, flags].concat()).exits(0).stdout
    };
    assert_eq!(found(&[]), "n\n");
    assert_eq!(found(&["--ignore-case"]), "n\n1\n");
    assert_eq!(found(&["--ignore-case", "--snapshot", "4", "--where", "n > 1"]), "n\n2\n");
}

#[test]
fn columns_are_aligned_by_their_width_on_screen_and_hold_no_control_codes() {
    let sandbox = Sandbox::empty();
    let rows = [json!({"n": 1, "s\t": "日本", "z": ""}), json!({"n": 100, "s\t": "\u{1b}\n", "z": null})];
    sandbox.write("rows.jsonl", &format!("{}\n{}\n", rows[0], rows[1]).replace("s\\t", "s\\u0007s"));
    sandbox.on_table("append", &["--from", "rows.jsonl", "--create"]).exits(0);
    let table = "  n  s\\u{7}s   z\n---  --------  ----\n  1  日本      ''\n100  \\u{1b}\\n  NULL\n";
    assert_eq!(sandbox.on_table("scan", &["--format", "table"]).exits(0).stdout, table);
    assert!(sandbox.on_table("delete", &["--all", "--dry-run", "--sample", "5"]).exits(0).stdout.ends_with(table));
    assert!(sandbox.on_table("describe", &[]).exits(0).stdout.contains("s\\u{7}s"));
    sandbox.on_table("delete", &["--all", "--sample", "5"]).exits(2);
    sandbox.on_table("erase", &["--where", "n = 1", "--dry-run", "--sample", "5"]).exits(2).complains("lakecull scan");
}

#[test]
fn a_variable_stands_in_for_the_lake_and_every_change_says_so() {
    let sandbox = Sandbox::with_table();
    let with = |lake: &str, command: &str| sandbox.shell(&format!("LAKECULL_LAKE={lake} lakecull {command}"));
    let named = format!("lake: {LAKE} (from LAKECULL_LAKE)");
    for change in [
        "delete --where 'id = 1' t",
        "append t --from rows.csv",
        "erase t --where 'id = 2'",
        "compact t",
        "repair main.t",
        "expire --older-than 0s",
        "cleanup",
        "cleanup t",
    ] {
        assert!(with(LAKE, change).exits(0).stdout.contains(&named), "{change}");
    }
    assert_eq!(with(LAKE, "delete t --where 'id = 3' --json").exits(0).json()["lake"], LAKE);
    assert!(with(LAKE, "tables").exits(0).stdout.contains("main.t"));

    // An address that is given wins, and is never taken for a table.
    for command in [format!("compact {LAKE} t"), "compact lake.sqlite t".to_owned(), "cleanup lake.sqlite".to_owned()] {
        assert!(!with("sqlite:other", &command).exits(0).stdout.contains("LAKECULL_LAKE"), "{command}");
    }
    with(LAKE, &format!("delete {LAKE} --all")).exits(2).complains("<TABLE>");
    with(LAKE, "delete --all").exits(2).complains("<TABLE>");
    with(LAKE, "delete '' t --all").exits(2);
    with("", "delete t --all").exits(2);
}

#[test]
fn json_reports_usage_errors_without_secrets() {
    let sandbox = Sandbox::empty();
    for (flags, cause) in [
        (&["--json"][..], "--where"),
        (&["--all", "--retries", "x", "--json"], "--retries"),
        (&["--json", "--all", "password=hunter2"], "not shown"),
    ] {
        let ran = sandbox.on_table("delete", flags).exits(2);
        let error = &ran.json()["error"];
        assert!(error["kind"] == "usage" && error["message"].as_str().unwrap().contains(cause), "{error}");
        assert!(!ran.stdout.contains("hunter2") && !ran.stderr.contains("hunter2"));
    }
    assert!(sandbox.run(&["delete", "--json", "--help"]).exits(0).stdout.starts_with("Delete the rows"));
}

#[test]
fn without_a_variable_the_author_is_the_account() {
    let sandbox = Sandbox::with_table();
    let script = format!("env -u LOGNAME -u USERNAME USER= lakecull delete {LAKE} t --all >/dev/null; id -un");
    let account = sandbox.shell(&script).exits(0).stdout;
    assert_eq!(sandbox.on_table("history", &["--json"]).json()["snapshots"][2]["author"], account.trim());
}

#[test]
fn text_in_double_quotes_suggests_single_ones() {
    let sandbox = Sandbox::with_table();
    sandbox.on_table("delete", &["--where", "part = \"it's\""]).exits(1).complains("single quotes: 'it''s'");
    sandbox.on_table("update", &["--set", "part = \"x\"", "--all"]).exits(1).complains("single quotes: 'x'");
    assert!(!sandbox.on_table("delete", &["--where", "prat = 1"]).exits(1).stderr.contains("single quotes"));
}
