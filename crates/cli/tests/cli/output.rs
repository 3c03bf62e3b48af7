use serde_json::json;

use crate::sandbox::{LAKE, Sandbox};

#[test]
fn a_delete_reports_rows_files_and_an_undo_that_works() {
    let sandbox = Sandbox::with_table();
    let ran = sandbox.on_table("delete", &["--where", "id < 1200"]).exits(0);
    let lines: Vec<&str> = ran.stdout.lines().collect();
    assert!(lines[0].starts_with("deleted 1,200 of 3,000 rows from main.t in "), "{}", lines[0]);
    assert!(lines[0].ends_with("(snapshot 3)"), "{}", lines[0]);
    assert!(lines[1].starts_with("files: 1 dropped unread, 1 masked, 1 skipped; "), "{}", lines[1]);
    assert_eq!(ran.stderr, "", "a pipe gets no progress bar");
    assert_eq!(sandbox.count(), 1800);

    assert_eq!(lines[2], "space: none is freed until `lakecull compact`, `expire` and `cleanup` have run");
    sandbox.shell(lines[3].strip_prefix("undo: ").unwrap()).exits(0);
    assert_eq!(sandbox.count(), 3000);
}

#[test]
fn a_dry_run_gives_the_counts_of_the_real_one() {
    let sandbox = Sandbox::with_table();
    let preview = sandbox.on_table("delete", &["--where", "id < 1200", "--dry-run", "--json"]).exits(0).json();
    let real = sandbox.on_table("delete", &["--where", "id < 1200", "--json"]).exits(0).json();
    let counts = [
        ("rows_deleted", 1200),
        ("rows_inserted", 0),
        ("files_skipped", 1),
        ("files_scanned", 1),
        ("files_dropped", 1),
        ("delete_files_written", 1),
    ];
    for (key, count) in counts {
        assert_eq!((&preview[key], &real[key]), (&json!(count), &json!(count)), "{key}");
    }
    assert_eq!((&preview["snapshot"], &preview["bytes_written"]), (&json!(null), &json!(0)));
    assert_eq!((&real["snapshot"], &real["attempts"]), (&json!(3), &json!(1)));
}

#[test]
fn keys_are_counted_and_kept_out_of_the_history() {
    let sandbox = Sandbox::with_table();
    sandbox.on_table("delete", &["--where", "id = 5"]).exits(0);
    let script =
        format!("printf 'uid\\n5\\n1717\\n1717\\n9999\\n' | lakecull delete {LAKE} t --keys - --on uid=id --json");
    let report = sandbox.shell(&script).exits(0).json();
    let counts = ["rows_deleted", "keys_read", "keys_distinct", "keys_unmatched"].map(|key| report[key].as_u64());
    assert_eq!(counts, [1, 4, 3, 2].map(Some));

    let history = sandbox.on_table("history", &[]).exits(0).stdout;
    assert!(history.contains("delete -1 where id = 5") && history.contains("(id) IN (3 keys)"), "{history}");
    assert!(!history.contains("1717"), "{history}");
}

#[test]
fn the_time_zone_is_named_only_when_it_mattered() {
    let sandbox = Sandbox::empty();
    sandbox.write("rows.csv", "id,at\n1,2026-03-01 23:30:00+00\n2,2026-03-01 22:30:00+00\n");
    sandbox.on_table("append", &["--from", "rows.csv", "--create"]).exits(0);
    let delete = |predicate| sandbox.on_table("delete", &["--where", predicate, "--time-zone", "Europe/Zurich"]).stdout;
    let zoned = delete("\"at\" >= '2026-03-02'");
    assert!(zoned.starts_with("deleted 1 of 2 rows") && zoned.contains("time zone: Europe/Zurich"), "{zoned}");
    let plain = delete("id = 2");
    assert!(plain.starts_with("deleted 1 of 1 row") && !plain.contains("time zone"), "{plain}");
}

#[test]
fn scanned_text_tells_null_from_empty_and_quotes_the_rest() {
    let sandbox = Sandbox::empty();
    let rows = "{\"id\":1,\"s\":\"a,\\\"b\"}\n{\"id\":2,\"s\":\"\"}\n{\"id\":3,\"s\":null}\n";
    sandbox.write("rows.jsonl", rows);
    sandbox.on_table("append", &["--from", "rows.jsonl", "--create"]).exits(0);
    assert_eq!(sandbox.on_table("scan", &[]).stdout, "id,s\n1,\"a,\"\"b\"\n2,\"\"\n3,\n");
    assert_eq!(sandbox.on_table("scan", &["--format", "jsonl"]).stdout, rows);
}

#[test]
fn a_predicate_can_come_from_a_file() {
    let sandbox = Sandbox::with_table();
    sandbox.write("old.sql", "\u{feff}id < 10\r\nOR id = 2999\r\n");
    assert_eq!(sandbox.on_table("scan", &["--where", "@old.sql", "--count"]).stdout, "11\n");
}

#[test]
fn a_predicate_file_past_the_limit_is_refused_unread() {
    let sandbox = Sandbox::with_table();
    std::fs::File::create(sandbox.path().join("huge.sql")).unwrap().set_len(1 << 36).unwrap();
    sandbox.on_table("scan", &["--where", "@huge.sql"]).exits(1).complains("64 MiB");
}

#[test]
fn a_closed_pipe_ends_a_scan_quietly() {
    let sandbox = Sandbox::with_table();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut scan = std::process::Command::new(crate::sandbox::BINARY);
    let output = scan.args(["scan", LAKE, "t"]).current_dir(sandbox.path()).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn help_has_examples_and_completions_know_the_flags() {
    let sandbox = Sandbox::empty();
    for command in ["delete", "overwrite", "append", "undo", "scan", "history", "check"] {
        let help = sandbox.run(&[command, "--help"]).exits(0).stdout;
        assert!(help.contains(&format!("  lakecull {command} ")), "{help}");
    }
    assert!(sandbox.run(&["completions", "bash"]).exits(0).stdout.contains("--idempotency-key"));
}

#[test]
fn an_undo_behind_a_later_overwrite_is_refused() {
    let sandbox = Sandbox::with_table();
    sandbox.on_table("delete", &["--where", "id = 2"]).exits(0);
    sandbox.write("new.csv", "id,part\n2,7\n");
    sandbox.on_table("overwrite", &["--from", "new.csv", "--on", "id"]).exits(0);
    sandbox.on_table("undo", &["--snapshot", "3", "--dry-run"]).exits(4).complains("later snapshot 4");
    sandbox.on_table("undo", &["--snapshot", "4"]).exits(0);
    assert_eq!(sandbox.on_table("undo", &["--snapshot", "3"]).exits(0).stderr, "");
    assert_eq!(sandbox.on_table("scan", &["--where", "id = 2"]).stdout, "id,part\n2,0\n");
}
