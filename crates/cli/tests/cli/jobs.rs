//! `run`, and limits as a percentage.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::sandbox::{BINARY, LAKE, Ran, Sandbox};

/// A lake whose tables each hold the ids below 10, with `n` = 0.
fn lake_of(tables: &[&str]) -> Sandbox {
    let sandbox = Sandbox::empty();
    for table in tables {
        create(&sandbox, table, &format!("id,n\n{}", (0..10).map(|id| format!("{id},0\n")).collect::<String>()));
    }
    sandbox
}

fn create(sandbox: &Sandbox, table: &str, csv: &str) {
    sandbox.write("rows.csv", csv);
    sandbox.run(&["append", LAKE, table, "--from", "rows.csv", "--create"]).exits(0);
}

fn counts<const N: usize>(sandbox: &Sandbox, tables: [&str; N]) -> [u64; N] {
    tables.map(|table| sandbox.run(&["scan", LAKE, table, "--count"]).exits(0).stdout.trim().parse().unwrap())
}

/// Runs `job.toml` from another folder, as cron does.
fn run_file(sandbox: &Sandbox, flags: &[&str], variables: &[(&str, &str)]) -> Ran {
    let mut command = Command::new(BINARY);
    command.arg("run").arg(sandbox.path().join("job.toml")).args(flags).current_dir("/");
    command.env_remove("LAKECULL_LAKE").envs(variables.iter().copied()).output().unwrap().into()
}

/// The job's first line names the lake.
fn run(sandbox: &Sandbox, job: &str, flags: &[&str]) -> Ran {
    sandbox.write("job.toml", &format!("lake = '{LAKE}'\n{job}"));
    run_file(sandbox, flags, &[])
}

fn results(ran: &Ran, key: &str) -> Value {
    ran.json()["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|result| result.pointer(key).cloned().unwrap_or_default())
        .collect()
}

/// Fails unless the job is refused for exactly these lines, with these words, and the catalog is untouched.
#[track_caller]
fn refuses(sandbox: &Sandbox, job: &str, mistakes: &[(usize, &str)]) {
    let catalog = || std::fs::read(sandbox.path().join("lake.sqlite")).unwrap();
    let before = catalog();
    let ran = run(sandbox, job, &[]).exits(2);
    let lines: Vec<_> = ran.stderr.lines().filter(|line| line.contains("job.toml:")).collect();
    assert_eq!(lines.len(), mistakes.len(), "{}", ran.stderr);
    for (number, words) in mistakes {
        let is_it = |line: &&str| line.contains(&format!("job.toml:{number}: ")) && line.contains(words);
        assert!(lines.iter().any(is_it), "line {number} and '{words}' are missing from: {}", ran.stderr);
    }
    assert!(catalog() == before, "the lake changed");
}

#[test]
fn every_mistake_in_a_file_is_named_by_its_line() {
    let job = r#"max_row = 5
where = "true"
[[step]]
command = "delete"
tables = ["a", "b"]
wher = "id = 1"
max_rows = "ten"
[[step]]
command = "compat"
[[step]]
command = "erase"
where = "id = ${ID}"
all = true
tables.a = { keys = "-" }
tables.main.b = { where = "id = 2" }
[[step]]
command = "delete"
where = "n = 0"
[step.tables]
a = { where = "id =" }
max_rows = 5
[[step]]
command = "append"
tables = "a"
from = "${LAKECULL_TEST_UNSET}"
[[step]]
command = "expire"
older_than = 7
"#;
    let mistakes = [
        (2, "did you mean `max_rows`?"),
        (3, "takes no `where`"),
        (4, "`where` is missing"),
        (7, "did you mean `where`?"),
        (8, "such as 10%"),
        (10, "did you mean compact?"),
        (13, "not put into SQL"),
        (14, "erase takes no `all`"),
        (15, "save the stream to a file"),
        (15, "`on` is missing"),
        (16, "in quotes if it has a dot"),
        (21, "both the step and this table"),
        (21, "`where`: "),
        (22, "above [step.tables]"),
        (23, "`idempotency_key` is missing"),
        (26, "LAKECULL_TEST_UNSET is not set"),
        (29, "such as 0s, 36h or 90d"),
    ];
    let sandbox = lake_of(&["a"]);
    refuses(&sandbox, job, &mistakes);
    refuses(&sandbox, "[step]\ncommand = 'cleanup'", &[(2, "start each with a line [[step]]")]);
    refuses(&sandbox, "[[step]]\ncommand = 'cleanup'\ntables = []", &[(4, "names no table")]);
    refuses(&sandbox, "\n[[step]\n", &[(3, "not valid TOML")]);
}

#[test]
fn a_mistake_about_any_table_stops_the_job_before_its_first_change() {
    let sandbox = lake_of(&["events", "logs_1", "logs_2", "old.visits"]);
    sandbox.write("keys.csv", "id\n1\nseven\n");
    let job = r#"[[step]]
command = "delete"
tables = "events"
all = true
[[step]]
command = "delete"
[step.tables]
evnts = { where = "id = 1" }
"log_*" = { where = "id = 1" }
"vis*" = { where = "id = 1" }
"logs_*" = { where = "id = 1" }
"*_2" = { where = "id = 2" }
events = { where = "idd = 1" }
"old.visits" = { keys = "keys.csv", on = "id" }
[[step]]
command = "update"
tables = "logs_*"
except = ["logs_2", "lgos_1"]
set = "n = n + 1"
all = true
[[step]]
command = "erase"
tables = "events"
keys = "absent.csv"
on = "id"
[[step]]
command = "expire"
"#;
    let mistakes = [
        (9, "did you mean main.events?"),
        (10, "matches no table; the nearest is main.logs_"),
        (11, "the nearest is old.visits"),
        (13, "both logs_* and *_2 mean main.logs_2"),
        (14, "idd"),
        (15, "seven"),
        (18, "give an `idempotency_key`"),
        (19, "did you mean logs_1?"),
        (24, "absent.csv"),
        (27, "`older_than`"),
    ];
    refuses(&sandbox, job, &mistakes);
}

#[test]
fn a_failed_table_holds_back_only_what_depends_on_it_and_a_second_run_finishes() {
    let sandbox = lake_of(&["orders", "users", "logs"]);
    let job = r#"[[step]]
command = "delete"
tables.orders = { where = "id IN (SELECT id FROM users WHERE id < 5)", max_rows = "40%" }
tables.users = { where = "id < 5" }
tables.logs = { where = "id < 2" }
[[step]]
command = "update"
tables = ["orders", "logs"]
set = "n = 1"
where = "id = 9"
[[step]]
command = "compact"
tables = "*"
"#;
    let preview = run(&sandbox, job, &["--dry-run"]).exits(4);
    assert!(preview.stdout.contains("2 of 10 rows deleted"), "{}", preview.stdout);
    assert_eq!(counts(&sandbox, ["orders", "users", "logs"]), [10, 10, 10]);

    let ran = run(&sandbox, job, &["--json"]).exits(4).complains("step 1, main.orders: this would delete 5 rows");
    assert_eq!(
        results(&ran, "/status"),
        json!(["failed", "skipped", "done", "skipped", "done", "done", "done", "done"])
    );
    assert_eq!((&ran.json()["complete"], &results(&ran, "/error/kind")[0]), (&json!(false), &json!("guard")));
    assert_eq!(counts(&sandbox, ["orders", "users", "logs"]), [10, 10, 8]);

    let ran = run(&sandbox, job, &["--json", "--max-rows", "50%"]).exits(0);
    assert_eq!(results(&ran, "/report/rows_deleted"), json!([5, 5, 0, 0, 0, null, null, null]));
    assert_eq!(counts(&sandbox, ["orders", "users", "logs"]), [5, 5, 8]);
}

#[test]
fn a_damaged_table_fails_alone_and_the_receipt_says_so() {
    let sandbox = lake_of(&["a", "b"]);
    sandbox.shell("for file in $(find . -path '*/a/*.parquet'); do echo broken > $file; done").exits(0);
    let job = "[[step]]\ncommand = 'erase'\ntables = '*'\nwhere = 'id = 3'";
    let receipt = sandbox.path().join("receipt.json");
    let ran = run(&sandbox, job, &["--receipt", receipt.to_str().unwrap()]).exits(1).complains("step 1, main.a: ");
    assert!(ran.stdout.contains("1 done, 1 failed"), "{}", ran.stdout);
    let receipt: Value = serde_json::from_slice(&std::fs::read(receipt).unwrap()).unwrap();
    assert_eq!(receipt["erasures"][0], json!({"step": 1, "table": "main.a", "status": "failed", "complete": false}));
    assert_eq!((&receipt["complete"], counts(&sandbox, ["b"])), (&json!(false), [9]));

    let job_file = sandbox.path().join("job.toml");
    run(&sandbox, job, &["--receipt", job_file.to_str().unwrap()]).exits(2).complains("is no job's receipt");
    run(&sandbox, &format!("{}\ngrace = true", job.replace("'*'", "'b'").replace('3', "4")), &[]).exits(6);
}

#[test]
fn now_is_the_same_in_every_step() {
    let sandbox = lake_of(&["a", "b"]);
    let step =
        |table| format!("[[step]]\ncommand = 'update'\ntables = '{table}'\nall = true\nset = 'n = epoch_us(now())'\n");
    let now = run(&sandbox, &(step("a") + &step("b")), &["--json"]).exits(0).json()["now"].clone();
    let micros = chrono::DateTime::parse_from_rfc3339(now.as_str().unwrap()).unwrap().timestamp_micros();
    for table in ["a", "b"] {
        assert_eq!(sandbox.run(&["scan", LAKE, table, "--count", "--where", &format!("n = {micros}")]).stdout, "10\n");
    }
}

#[test]
fn loading_steps_change_nothing_the_second_time() {
    let sandbox = lake_of(&["t"]);
    sandbox.write("new.txt", "skipped\nid;n\n9;-\n10;-\n");
    let step = |command| format!("[[step]]\ntables = 't'\ncommand = {command}\n");
    let input = "from = 'new.txt'\ninput_format = 'csv'\nskip_rows = 1\ndelimiter = ';'\nnull = '-'";
    let job = [
        step(format!("'append'\nidempotency_key = 'load'\n{input}")),
        step("'dedupe'\non = 'id'".to_owned()),
        step("'update'\nset = ['n = n + 1']\nall = true\nidempotency_key = 'count'".to_owned()),
        step(format!("'overwrite'\non = ['id']\n{input}")),
        step(format!("'merge'\non = 'id'\n{input}")),
        step("'repair'".to_owned()),
    ];
    for _ in 0..2 {
        run(&sandbox, &job.concat(), &[]).exits(0);
        let matching = |condition| sandbox.on_table("scan", &["--count", "--where", condition]).stdout;
        assert_eq!([matching("true"), matching("n = 1"), matching("n IS NULL")], ["11\n", "9\n", "2\n"]);
    }
}

/// Three lines, and then those of `keys`.
fn step_on(table: &str, command: &str, keys: &str) -> String {
    format!("[[step]]\ntables = '{table}'\ncommand = '{command}'\n{keys}\n")
}

#[test]
fn a_job_whose_second_run_would_change_its_own_rows_is_refused() {
    let sandbox = lake_of(&["t"]);
    let load = step_on("t", "append", "from = 'rows.csv'\nidempotency_key = 'load'");
    let merge = step_on("t", "merge", "from = 'rows.csv'\non = 'id'");
    let promote = step_on("t", "update", "set = 'n = 1'\nwhere = 'n = 2'");
    for (command, keys, later, remedy) in [
        ("delete", "where = 'id = 2'", &load, "one `overwrite`"),
        ("delete", "where = 'id = 77'\nidempotency_key = 'clear'", &load, "one `overwrite`"),
        ("delete", "where = 'n = 5'", &merge, "one `overwrite`"),
        ("overwrite", "from = 'rows.csv'\nall = true", &load, "`idempotency_key` too"),
        ("update", "set = 'n = 0'\nwhere = 'N = 1'", &promote, "with CASE"),
    ] {
        refuses(&sandbox, &[step_on("t", command, keys).as_str(), later.as_str()].concat(), &[(3, remedy)]);
    }
    let expire = |age: &str| format!("[[step]]\ncommand = 'expire'\nolder_than = '{age}'\n{load}");
    refuses(&sandbox, &expire("23h"), &[(2, "1d or more")]);
    for _ in 0..2 {
        run(&sandbox, &[expire("1d"), step_on("t", "delete", "where = 'id = 2'")].concat(), &[]).exits(0);
        assert_eq!(counts(&sandbox, ["t"]), [18]);
    }
}

/// Loads ten rows into `ns.t` under this key, and then deletes one, so that the load's snapshot is not the newest.
fn keyed_job(sandbox: &Sandbox, lake: &str, key: &str, more: &str) -> Ran {
    let load = step_on("ns.t", "append", &format!("from = 'rows.csv'\nidempotency_key = {key}"));
    let delete = step_on("ns.t", "delete", "where = 'id = 2'");
    sandbox.write("job.toml", &format!("lake = '{lake}'\n{load}{delete}{more}"));
    run_file(sandbox, &["--json"], &[])
}

fn stops_once_its_key_may_have_expired(sandbox: &Sandbox, lake: &str) {
    let count = || sandbox.run(&["scan", lake, "ns.t", "--count"]).exits(0).stdout;
    let since = |key: &str| format!("'{key}'\nkey_since = '{}'", chrono::Utc::now().format("%F %T%.6f"));
    let first = since("first");
    keyed_job(sandbox, lake, "'first'", "").exits(0);
    // While no snapshot has expired, a time before the table's first will do.
    keyed_job(sandbox, lake, "'second'\nkey_since = '2001-01-01'", "").exits(0);
    assert_eq!(results(&keyed_job(sandbox, lake, &first, "").exits(0), "/report/replayed"), json!([true, false]));
    assert_eq!(count(), "27\n");

    // The oldest snapshot that remains is an append, as the table's first was.
    sandbox.run(&["append", lake, "ns.t", "--from", "rows.csv"]).exits(0);
    sandbox.run(&["expire", lake, "--older-than", "0s"]).exits(0);
    keyed_job(sandbox, lake, "'first'", "").exits(2).complains("may have run already").complains("give `key_since`");
    keyed_job(sandbox, lake, &first, "").exits(2).complains("some from `key_since` on");
    keyed_job(sandbox, lake, "'third'\nkey_since = '2999-01-01'", "").exits(2).complains("give an earlier one");
    assert_eq!(count(), "37\n");

    let third = since("third");
    for _ in 0..2 {
        keyed_job(sandbox, lake, &third, "").exits(0);
        assert_eq!(count(), "45\n");
    }
}

#[test]
fn a_step_whose_key_may_have_expired_stops_the_job() {
    stops_once_its_key_may_have_expired(&lake_of(&["ns.t"]), LAKE);
}

#[test]
#[cfg(feature = "iceberg")]
fn a_step_whose_key_may_have_expired_stops_the_job_on_iceberg() {
    let (sandbox, lake) = (lake_of(&["t"]), "iceberg:sqlite:ice.db");
    let warehouse = format!("warehouse={}", sandbox.path().join("ice").display());
    sandbox.run(&["append", lake, "ns.t", "--from", "rows.csv", "--create", "--catalog-option", &warehouse]).exits(0);
    stops_once_its_key_may_have_expired(&sandbox, lake);
}

#[test]
fn a_subquery_that_a_second_run_could_answer_differently_is_refused() {
    let sandbox = lake_of(&["users", "orders"]);
    let reader = |command, test: &str| {
        step_on("orders", command, &format!("where = 'id {test} (SELECT id FROM users WHERE n = 1)'"))
    };
    let erase = reader("erase", "IN");
    let update = step_on("users", "update", "set = 'n = 1'\nwhere = 'id = 3'");
    for writer in [
        update.clone(),
        step_on("users", "append", "idempotency_key = 'load'\nfrom = 'rows.csv'"),
        step_on("users", "merge", "on = 'id'\nfrom = 'rows.csv'"),
        step_on("users", "overwrite", "all = true\nfrom = 'rows.csv'"),
    ] {
        refuses(&sandbox, &format!("{writer}{erase}"), &[(8, "after step 1 has changed it")]);
        refuses(&sandbox, &format!("{erase}{writer}"), &[(3, "which step 2 then changes")]);
    }
    let dedupe = step_on("users", "dedupe", "on = 'id'");
    refuses(&sandbox, &format!("{dedupe}{erase}"), &[(7, "put this step first")]);
    for widens in [
        "id NOT IN (SELECT id FROM users)",
        "n = 1 AND NOT (id IN (SELECT id FROM users))",
        "(id IN (SELECT id FROM users)) IS NOT TRUE",
        "id < (SELECT min(id) FROM users)",
        "id IN (SELECT max(id) FROM users GROUP BY n)",
        "id IN (SELECT id FROM orders WHERE id = (SELECT max(id) FROM users))",
    ] {
        let delete = step_on("orders", "delete", &format!("where = '{widens}'"));
        refuses(&sandbox, &format!("{delete}{dedupe}"), &[(3, "separate jobs")]);
    }
    for _ in 0..2 {
        run(&sandbox, &format!("{update}{}", reader("delete", "IN")), &[]).exits(0);
        assert_eq!(counts(&sandbox, ["users", "orders"]), [10, 9]);
    }
}

#[test]
fn an_erasure_reads_a_table_before_its_rows_go() {
    let sandbox = lake_of(&["users", "orders"]);
    let condition = |table: &str| format!("where = 'id IN (SELECT id FROM {table} WHERE id = 3)'");
    let (users, orders) = (condition("users"), condition("orders"));
    let late = [step_on("users", "erase", "where = 'id = 3'"), step_on("orders", "erase", &users)];
    refuses(&sandbox, &late.concat(), &[(7, "put this step first")]);
    let erase = "[[step]]\ncommand = 'erase'";
    let cycle = format!("{erase}\ntables.users = {{ {orders} }}\ntables.orders = {{ {users} }}");
    refuses(&sandbox, &cycle, &[(2, "read each other")]);
    run(&sandbox, &format!("{erase}\ntables = ['users', 'orders']\n{users}"), &[]).exits(0);
    assert_eq!(counts(&sandbox, ["users", "orders"]), [9, 9]);
}

#[test]
fn an_erasure_whose_preview_failed_is_not_made() {
    let sandbox = lake_of(&["t"]);
    sandbox.write("new.csv", "id,n\n20,0\n21,0\n22,0\n23,0\n");
    let load = step_on("t", "append", "from = 'new.csv'\nidempotency_key = 'load'");
    let job = [load, step_on("t", "erase", "where = 'id < 6'\nmax_rows = '50%'")].concat();
    assert_eq!(results(&run(&sandbox, &job, &["--json"]).exits(4), "/status"), json!(["done", "failed"]));
    assert_eq!(counts(&sandbox, ["t"]), [14]);
}

#[test]
#[cfg(feature = "iceberg")]
fn a_name_that_cannot_be_looked_up_stops_the_job() {
    let (sandbox, lake) = (lake_of(&["t"]), "iceberg:sqlite:ice.db");
    let warehouse = format!("warehouse={}", sandbox.path().join("ice").display());
    for table in ["ns.broken", "ns.whole"] {
        sandbox
            .run(&["append", lake, table, "--from", "rows.csv", "--create", "--catalog-option", &warehouse])
            .exits(0);
    }
    sandbox.shell("for file in $(find ice -path '*/broken/*.json'); do echo broken > $file; done").exits(0);
    let step = "[[step]]\ncommand = 'delete'\ntables = ['ns.broken', 'ns.w*']\nall = true";
    sandbox.write("job.toml", &format!("lake = '{lake}'\n{step}"));
    run_file(&sandbox, &[], &[]).exits(1).complains("ns.broken");
    assert_eq!(sandbox.run(&["scan", lake, "ns.whole", "--count"]).stdout, "10\n");
}

#[test]
fn a_receipt_is_replaced_and_never_cut_short() {
    let sandbox = lake_of(&["t"]);
    let (path, link) = (sandbox.path().join("receipt.json"), sandbox.path().join("link.json"));
    let job = step_on("t", "erase", "where = 'id = 3'");
    run(&sandbox, &job, &["--receipt", path.to_str().unwrap()]).exits(0);
    let first = std::fs::read(&path).unwrap();
    std::fs::hard_link(&path, &link).unwrap();
    run(&sandbox, &job, &["--receipt", path.to_str().unwrap()]).exits(0);
    assert_eq!(std::fs::read(&link).unwrap(), first);
    assert_ne!(std::fs::read(&path).unwrap(), first);
}

#[test]
fn a_secret_is_in_no_message() {
    let sandbox = Sandbox::empty();
    for job in [
        "lake = 'ducklake:postgres:host=/nowhere password=${SECRET} colour=red'\n[[step]]\ncommand = 'cleanup'",
        "lake = 'ducklake:postgres:host=/nowhere password=hush1\n[[step]]\ncommand = 'cleanup'",
        "lake = ['password=hush1']\n[[step]]\ncommand = 'delete'\ntables = 't'\nwhere = 'a = ${SECRET}'",
    ] {
        sandbox.write("job.toml", job);
        let ran = run_file(&sandbox, &["--json"], &[("SECRET", "hush1 hush2=hush3")]);
        assert!(ran.status != 0 && !format!("{}{}", ran.stdout, ran.stderr).contains("hush"), "{}", ran.stderr);
    }
}

#[test]
fn a_percentage_is_of_the_live_rows() {
    let sandbox = Sandbox::with_table();
    sandbox.on_table("delete", &["--where", "id % 3 = 0"]).exits(0);
    let refused = sandbox.on_table("delete", &["--where", "id < 302", "--max-rows", "10%"]).exits(4);
    refused
        .complains("201 rows of main.t, more than the limit of 200 (10% of its 2000 live rows)")
        .complains("--max-rows");
    sandbox.on_table("erase", &["--where", "id < 4", "--max-rows", "0.15%"]).exits(4).complains("limit of 3 ");
    sandbox.on_table("append", &["--from", "rows.csv", "--max-rows", "149%"]).exits(4);
    sandbox.on_table("delete", &["--where", "id < 301", "--max-rows", "10%"]).exits(0);
    for limit in ["%", "-5%", "nan%", "1e2%", "0.1", "10%%"] {
        sandbox.on_table("delete", &["--all", &format!("--max-rows={limit}")]).exits(2);
    }
    assert_eq!(sandbox.count(), 1800);
}

fn example(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name)).unwrap()
}

fn address(sandbox: &Sandbox) -> String {
    format!("ducklake:sqlite:{}", sandbox.path().join("lake.sqlite").display())
}

#[test]
fn the_retention_example_deletes_by_each_cut_off_and_frees_the_space() {
    let sandbox = Sandbox::empty();
    let ages = |column: &str, oldest: i64, format: &str| {
        let day = |age: i64| (chrono::Utc::now() - chrono::TimeDelta::days(age)).format(format).to_string();
        format!(
            "id,{column}\n0,{}\n{}",
            day(oldest),
            (1..10).map(|id| format!("{id},{}\n", day(-1))).collect::<String>()
        )
    };
    create(&sandbox, "events", &ages("ts", 92, "%F %T"));
    create(&sandbox, "sessions", &ages("expires_at", 1, "%F %T"));
    for table in ["logs_web", "logs_audit"] {
        create(&sandbox, table, &ages("day", 32, "%F"));
    }
    let (tables, lake) = (["events", "sessions", "logs_web", "logs_audit"], address(&sandbox));
    sandbox.write("job.toml", &example("retention.toml"));
    run_file(&sandbox, &[], &[]).exits(2).complains("set LAKECULL_LAKE");
    run_file(&sandbox, &[], &[("LAKECULL_LAKE", &lake)]).exits(0);
    assert_eq!(counts(&sandbox, tables), [9, 9, 9, 10]);

    // As it runs nine days later.
    sandbox.write("job.toml", &example("retention.toml").replace("\"7d\"", "\"0s\"").replace("\"2d\"", "\"0s\""));
    let ran = run_file(&sandbox, &["--json"], &[("LAKECULL_LAKE", &lake)]).exits(0);
    assert!(results(&ran, "/report/bytes_freed").as_array().unwrap().last().unwrap().as_u64() > Some(0));
    assert_eq!(sandbox.shell("find . -name '*.parquet' | wc -l").stdout.trim(), "4");
    assert_eq!(counts(&sandbox, tables), [9, 9, 9, 10]);
}

#[test]
fn the_erasure_example_leaves_no_trace_and_keeps_the_first_receipt() {
    let sandbox = Sandbox::empty();
    let tables = ["users", "events", "orders", "tickets", "newsletter"];
    for (table, column) in tables.into_iter().zip(["id", "user_id", "customer_id", "reporter", "address"]) {
        let values = if column.ends_with("id") { ["u-4711", "u-5"] } else { ["Ada@Example.org", "bob@example.org"] };
        create(&sandbox, table, &format!("{column},n\n{},1\n{},2\n", values[0], values[1]));
    }
    sandbox.write("request-7.csv", "user_id,email\nu-4711,ada@example.org\n");
    sandbox.write("job.toml", &example("erasure.toml"));
    let (lake, path) = (address(&sandbox), sandbox.path().join("receipt.json"));
    let variables = [("LAKECULL_LAKE", lake.as_str()), ("REQUEST", "7")];
    let preview = run_file(&sandbox, &["--dry-run", "--json"], &variables).exits(0);
    assert_eq!((results(&preview, "/report/rows_erased"), counts(&sandbox, tables)), (json!([1, 1, 1, 1, 1]), [2; 5]));
    for _ in 0..2 {
        run_file(&sandbox, &["--receipt", path.to_str().unwrap()], &variables).exits(0);
    }
    assert_eq!(counts(&sandbox, tables), [1; 5]);
    let receipt: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let first = &receipt["earlier_runs"][0];
    assert_eq!([&receipt["rows_erased"], &first["rows_erased"]], [0, 5]);
    assert_eq!((&first["complete"], &first["erasures"][4]["message"]), (&json!(true), &json!("erasure request 7")));
    let traces = sandbox.shell("grep -rlia -e u-4711 -e ada@example . | sort").stdout;
    assert_eq!(traces, "./request-7.csv\n./rows.csv\n");
}
