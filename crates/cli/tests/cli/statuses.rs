use crate::sandbox::{LAKE, Sandbox};

#[test]
fn a_delete_must_say_which_rows() {
    let sandbox = Sandbox::with_table();
    sandbox.on_table("delete", &[]).exits(2).complains("--where");
    sandbox.on_table("delete", &["--all", "--where", "id = 1"]).exits(2);
    sandbox.on_table("delete", &["--on", "id", "--where", "id = 1"]).exits(2).complains("--keys");
    sandbox.on_table("delete", &["--where", ""]).exits(2).complains("--where is empty");
    sandbox.on_table("overwrite", &["--from", "rows.csv"]).exits(2);
    assert_eq!(sandbox.count(), 3000);
}

#[test]
fn guards_exit_with_4_and_change_nothing() {
    let sandbox = Sandbox::with_table();
    let stopped = sandbox.on_table("delete", &["--where", "id < 1500", "--max-rows", "1499", "--json"]);
    assert_eq!(stopped.exits(4).complains("would delete 1500 rows").json()["error"]["kind"], "guard");
    sandbox.write("empty.csv", "id,part\n");
    sandbox.on_table("overwrite", &["--from", "empty.csv", "--all"]).exits(4).complains("--allow-empty");
    assert_eq!(sandbox.count(), 3000);
    assert_eq!(sandbox.on_table("check", &["--json"]).exits(0).json()["findings"], serde_json::json!([]));
}

#[test]
fn only_create_makes_a_lake_and_only_for_good_input() {
    let sandbox = Sandbox::empty();
    sandbox.on_table("delete", &["--all"]).exits(1).complains("lake.sqlite");
    sandbox.on_table("append", &["--from", "absent.csv", "--create"]).exits(1).complains("absent.csv");
    assert_eq!(std::fs::read_dir(sandbox.path()).unwrap().count(), 0);
}

#[test]
fn a_failed_create_leaves_no_table_to_refuse_the_corrected_file() {
    for lake in [LAKE, "iceberg:sqlite:catalog.db"] {
        let sandbox = Sandbox::empty();
        let folder = sandbox.path().join("files");
        let create = ["append", lake, "s.t", "--create", "--data-path", folder.to_str().unwrap(), "--from", "rows.csv"];
        sandbox.write("rows.csv", "id\n1\n2\n");
        sandbox.run(&[&create[..], &["--max-rows", "1"]].concat()).exits(4);
        sandbox.run(&["scan", lake, "s.t"]).exits(1);
        sandbox.write("rows.csv", "id\none\n");
        sandbox.run(&create).exits(0);
        sandbox.run(&[&create[..], &["--max-rows", "0"]].concat()).exits(4);
        assert_eq!(sandbox.run(&["scan", lake, "s.t"]).exits(0).stdout, "id\none\n");
    }
}

#[test]
fn a_ducklake_is_never_rewritten_by_a_delete() {
    let sandbox = Sandbox::with_table();
    sandbox.on_table("delete", &["--where", "id = 1", "--mode", "copy-on-write"]).exits(1).complains("--mode");
    assert_eq!(sandbox.count(), 3000);
}

#[test]
fn a_mistyped_name_gets_the_nearest() {
    let sandbox = Sandbox::with_table();
    sandbox.on_table("delete", &["--where", "prat = 1"]).exits(1).complains("did you mean \"part\"");
    sandbox.run(&["delete", LAKE, "tt", "--all"]).exits(1).complains("did you mean");
}

#[test]
fn check_exits_with_1_on_damage_only() {
    let sandbox = Sandbox::with_table();
    sandbox.shell("touch lake.sqlite.files/main/t/stray.parquet").exits(0);
    assert_eq!(sandbox.on_table("check", &["--json"]).exits(0).json()["findings"][0]["kind"], "unreferenced_file");
    sandbox.shell("rm lake.sqlite.files/main/t/part=1/*").exits(0);
    assert_eq!(sandbox.on_table("check", &["--json"]).exits(1).json()["findings"][0]["kind"], "missing_file");
}

#[test]
fn a_usage_error_does_not_repeat_a_password() {
    let sandbox = Sandbox::empty();
    let unquoted: [&[&str]; 2] = [
        &["delete", "ducklake:postgres:host=127.0.0.1", "dbname=lake", "password=hunter2", "t", "--all"],
        &["delete", "ducklake:postgres:host=127.0.0.1", "password=hunter2", "--all"],
    ];
    for arguments in unquoted {
        let ran = sandbox.run(arguments).exits(2).complains("quote LAKE");
        assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
    }
}

#[test]
fn a_mistyped_catalog_option_does_not_repeat_its_secret() {
    for option in ["token:hunter2", "token:hunter2=="] {
        let ran = Sandbox::empty().run(&["scan", "iceberg:sqlite:catalog.db", "t", "--catalog-option", option]);
        assert!(!ran.exits(2).complains("NAME=VALUE").stderr.contains("hunter2"));
    }
}

#[test]
fn a_flag_that_would_do_nothing_is_refused() {
    let sandbox = Sandbox::with_table();
    sandbox.on_table("delete", &["--where", "id = 1", "--delimiter", ";"]).exits(2).complains("--keys");
    sandbox.on_table("append", &["--from", "rows.csv", "--data-path", "elsewhere"]).exits(2).complains("--create");
    assert_eq!(sandbox.count(), 3000);
}

#[test]
fn a_moved_lake_is_found_through_an_override() {
    let sandbox = Sandbox::with_table();
    sandbox.shell("mv lake.sqlite.files moved").exits(0);
    sandbox.on_table("delete", &["--where", "id = 1"]).exits(1).complains("lake.sqlite.files");
    let report = sandbox.on_table("delete", &["--where", "id = 1", "--override-data-path", "moved", "--json"]).exits(0);
    assert!(report.json()["undo"].as_str().unwrap().ends_with("--override-data-path moved"));
    sandbox.shell("mv moved lake.sqlite.files").exits(0);
    assert_eq!(sandbox.on_table("scan", &["--count", "--where", "id < 5"]).exits(0).stdout, "4\n");
}

#[test]
fn a_cluster_that_cannot_be_used_is_never_replaced_by_this_machine() {
    let sandbox = Sandbox::with_table();
    let complaint = if cfg!(feature = "cluster") { "df://HOST:PORT" } else { "`cluster` feature" };
    sandbox.on_table("delete", &["--where", "id = 1", "--cluster", "no address"]).exits(1).complains(complaint);
    assert_eq!(sandbox.count(), 3000);
}

#[test]
fn a_mistake_that_needs_no_lake_to_be_seen_exits_with_2() {
    let sandbox = Sandbox::empty();
    let mistakes: [&[&str]; 5] = [
        &["--keys", "k.csv", "--on", "a="],
        &["--keys", "k.csv", "--on", "id", "--encoding", "foo"],
        &["--keys", "k.csv", "--on", "id", "--date-format", "foo"],
        &["--all", "--idempotency-key", ""],
        &["--where", " "],
    ];
    for mistake in mistakes {
        assert_eq!(
            sandbox.on_table("delete", &[mistake, &["--json"]].concat()).exits(2).json()["error"]["kind"],
            "usage"
        );
    }
    sandbox.on_table("delete", &["--keys", "k.csv", "--on", "id", "--null", "--dry-run"]).exits(2).complains("--null");
}

#[test]
fn a_mistyped_kind_of_database_does_not_repeat_the_password() {
    for address in ["ducklake:mysq:db=lake passwd=hunter2", "ducklake:postgre:dbname=lake PASSWORD = hunter2"] {
        assert!(
            !Sandbox::empty().run(&["scan", address, "t"]).exits(1).complains("start with").stderr.contains("hunter2")
        );
    }
}

#[test]
fn input_without_the_column_that_places_its_rows_replaces_nothing() {
    let sandbox = Sandbox::with_table();
    sandbox.write("ids.csv", "id\n7\n");
    for how in [&["--partitions"][..], &["--on", "part"]] {
        sandbox.on_table("overwrite", &[&["--from", "ids.csv"], how].concat()).exits(1).complains("no column \"part\"");
    }
    sandbox.on_table("append", &["--from", "ids.csv"]).exits(1).complains("--allow-missing-columns");
    assert_eq!(sandbox.count(), 3000);
}

#[test]
fn an_idempotency_key_does_not_vouch_for_other_or_undone_work() {
    let sandbox = Sandbox::with_table();
    let delete = || sandbox.on_table("delete", &["--where", "id = 1", "--idempotency-key", "k", "--json"]);
    let snapshot = delete().exits(0).json()["snapshot"].to_string();
    sandbox
        .on_table("append", &["--from", "rows.csv", "--idempotency-key", "k"])
        .exits(1)
        .complains("a key of its own");
    sandbox.on_table("undo", &["--snapshot", &snapshot]).exits(0);
    delete().exits(4).complains("has undone");
    assert_eq!(sandbox.count(), 3000);
}

#[test]
fn an_undo_stops_if_its_rows_came_from_an_overwrite_that_is_undone() {
    let sandbox = Sandbox::with_table();
    sandbox.write("new.csv", "id,part\n1,0\n");
    let snapshot = |command, flags: &[&str]| {
        sandbox.on_table(command, &[flags, &["--json"]].concat()).exits(0).json()["snapshot"].to_string()
    };
    let overwrite = snapshot("overwrite", &["--from", "new.csv", "--on", "id"]);
    let delete = snapshot("delete", &["--where", "id = 1"]);
    sandbox.on_table("undo", &["--snapshot", &overwrite]).exits(4).complains(&format!("later snapshot {delete}"));
    snapshot("undo", &["--snapshot", &overwrite, "--force"]);
    sandbox.on_table("undo", &["--snapshot", &delete]).exits(4).complains("--force");
    assert_eq!(sandbox.count(), 3000);
    sandbox.on_table("undo", &["--snapshot", &delete, "--force"]).exits(0);
    assert_eq!(sandbox.count(), 3001);
}

#[test]
fn the_zone_is_named_when_the_input_depended_on_it_and_in_the_undo() {
    let sandbox = Sandbox::empty();
    sandbox.write("first.csv", "at\n2024-01-01 10:00:00+00\n");
    sandbox.write("local.csv", "at\n2024-01-01 11:00:00\n");
    let run = |command, flags: &[&str]| {
        sandbox.on_table(command, &[flags, &["--json", "--time-zone", "Europe/Zurich"]].concat()).exits(0).json()
    };
    assert!(run("append", &["--from", "first.csv", "--create"])["time_zone"].is_null());
    assert_eq!(run("append", &["--from", "local.csv"])["time_zone"], "Europe/Zurich");
    let deleted = run("delete", &["--keys", "local.csv", "--on", "at"]);
    assert_eq!((&deleted["rows_deleted"], &deleted["time_zone"]), (&2.into(), &"Europe/Zurich".into()));
    assert!(deleted["undo"].as_str().unwrap().ends_with("--time-zone Europe/Zurich"));
}
