//! The keys of each command. They are its flags, and are all asked for even after a mistake: any other key is unknown.

use std::path::PathBuf;
use std::time::Duration;

use arrow::datatypes::TimeUnit;
use chrono::{DateTime, Utc};
use lakecull_core::erasure::HistoryChoice;
use lakecull_core::predicate::{Assignment, Predicate};
use lakecull_core::{Error, Isolation, Result, Type, Value, WriteMode};
use lakecull_exec::ops::{Imported, Options, Replace};
use lakecull_input::{Input, KeyName, ReadOptions};

use super::settings::Settings;
use super::variables;
use crate::{Keys, RowLimit, age};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Command {
    Delete,
    Erase,
    Update,
    Merge,
    Dedupe,
    Overwrite,
    Append,
    Compact,
    Repair,
    Expire,
    Cleanup,
}

pub(super) const COMMANDS: [(&str, Command); 11] = [
    ("delete", Command::Delete),
    ("erase", Command::Erase),
    ("update", Command::Update),
    ("merge", Command::Merge),
    ("dedupe", Command::Dedupe),
    ("overwrite", Command::Overwrite),
    ("append", Command::Append),
    ("compact", Command::Compact),
    ("repair", Command::Repair),
    ("expire", Command::Expire),
    ("cleanup", Command::Cleanup),
];

/// The keys that the top of a file may set, for each step that takes them.
pub(super) const DEFAULTS: [&str; 5] = ["author", "max_rows", "message", "retries", "time_zone"];
const DEFAULT_RETRIES: u32 = 100;

/// What a step does to a table.
pub(super) struct Work {
    pub(super) action: Action,
    pub(super) options: Options,
    pub(super) cluster: Option<String>,
    /// No run used the idempotency key before this.
    pub(super) key_since: Option<DateTime<Utc>>,
}

pub(super) enum Action {
    Delete(Rows),
    Erase(Rows),
    Update(Vec<Assignment>, Rows),
    Merge { files: Files, on: Vec<String>, order_by: Option<String>, delete_when: Option<Predicate> },
    Dedupe { on: Vec<String>, order_by: Option<String>, filter: Option<Predicate> },
    Overwrite(Files, Replace),
    Append(Files),
    Compact(Option<Predicate>),
    Repair,
    Expire { older_than: Option<Duration> },
    Cleanup { older_than: Option<Duration>, orphans: bool, all_orphans: bool },
}

pub(super) enum Rows {
    Where(Predicate),
    Keys(Box<KeyFiles>),
}

pub(super) struct KeyFiles {
    files: Files,
    pub(super) on: Vec<KeyName>,
    pub(super) filter: Option<Predicate>,
    ignore_case: bool,
    exact: bool,
}

pub(super) struct Files(Vec<PathBuf>, ReadOptions);

impl Files {
    pub(super) fn input(&self) -> Input {
        Input::files(&self.0, self.1.clone())
    }
}

impl KeyFiles {
    pub(super) fn keys(&self) -> Keys {
        let keys = self.filter.iter().fold(Keys::new(self.files.input(), self.on.clone()), Keys::filter);
        match (self.ignore_case, self.exact) {
            (true, _) => keys.ignore_case(),
            (_, true) => keys.exact(),
            _ => keys,
        }
    }
}

/// Checks the [`DEFAULTS`], which a job of maintenance alone would not read.
pub(super) fn read_defaults(top: &Settings<'_>) {
    let mut options = Options::default();
    read_commit(top, &mut options);
    read_zone(top, &mut options);
    read_limit(top, &mut options);
}

impl Work {
    pub(super) fn read(command: Command, settings: &Settings<'_>) -> Option<Self> {
        use Command::{Append, Cleanup, Compact, Dedupe, Delete, Erase, Expire, Merge, Overwrite, Repair, Update};
        let is = |commands: &[Command]| commands.contains(&command);
        let (mut options, mut key_since) = (Options::default(), None);
        if !is(&[Expire, Cleanup]) {
            read_commit(settings, &mut options);
        }
        if !is(&[Expire, Cleanup, Repair]) {
            read_zone(settings, &mut options);
        }
        if !is(&[Expire, Cleanup, Repair, Compact]) {
            read_limit(settings, &mut options);
        }
        if is(&[Delete, Update, Merge, Dedupe, Overwrite, Append]) {
            options.idempotency_key = settings.text("idempotency_key");
            key_since = read_key_since(settings, &options);
            let modes = [("merge-on-read", WriteMode::MergeOnRead), ("copy-on-write", WriteMode::CopyOnWrite)];
            options.mode = settings.choice("mode", &modes);
        }
        if is(&[Delete, Update]) {
            let levels = [("snapshot", Isolation::Snapshot), ("serializable", Isolation::Serializable)];
            options.isolation = settings.choice("isolation", &levels).unwrap_or_default();
        }
        options.match_nulls = is(&[Merge, Dedupe, Overwrite]) && settings.is_set("match_nulls");
        options.allow_empty = is(&[Overwrite]) && settings.is_set("allow_empty");
        if command == Erase {
            read_erasure(settings, &mut options);
        }
        let cluster = is(&[Delete, Update, Erase, Compact]).then(|| settings.text("cluster")).flatten();
        Some(Self { action: Action::read(command, settings)?, options, cluster, key_since })
    }
}

impl Action {
    fn read(command: Command, settings: &Settings<'_>) -> Option<Self> {
        let older_than =
            || settings.read("older_than", |text| age::parse(&variables::expand(text)?).map_err(Error::invalid));
        Some(match command {
            Command::Delete => Self::Delete(rows(settings, true)?),
            Command::Erase => Self::Erase(rows(settings, false)?),
            Command::Update => {
                settings.require("set", "the new values, such as set = [\"email = NULL\"]");
                let set = settings.read_list("set", |text| Assignment::parse(&variables::refuse(text)?));
                let rows = rows(settings, true);
                Self::Update(set?, rows?)
            }
            Command::Merge => {
                let (files, (on, order_by)) = (new_rows(settings), key_and_order(settings));
                let delete_when = settings.sql("delete_when", Predicate::parse);
                Self::Merge { files: files?, on: on?, order_by, delete_when }
            }
            Command::Dedupe => {
                let ((on, order_by), filter) = (key_and_order(settings), condition(settings));
                Self::Dedupe { on: on?, order_by, filter }
            }
            Command::Overwrite => {
                let (files, replace) = (new_rows(settings), replace(settings));
                Self::Overwrite(files?, replace?)
            }
            Command::Append => {
                settings
                    .require("idempotency_key", "one that names this load, or a second run would add the rows again");
                Self::Append(new_rows(settings)?)
            }
            Command::Compact => Self::Compact(condition(settings)),
            Command::Repair => Self::Repair,
            Command::Expire => Self::Expire { older_than: older_than() },
            Command::Cleanup => {
                let (orphans, all_orphans) = (settings.flag("orphans") != Some(false), settings.is_set("all_orphans"));
                if all_orphans && !orphans {
                    settings.mistake("all_orphans", "`all_orphans` contradicts orphans = false");
                }
                Self::Cleanup { older_than: older_than(), orphans, all_orphans }
            }
        })
    }
}

fn read_commit(settings: &Settings<'_>, options: &mut Options) {
    options.author = settings.text("author");
    options.message = settings.text("message");
    options.retries = settings.parsed("retries").unwrap_or(DEFAULT_RETRIES);
}

fn read_zone(settings: &Settings<'_>, options: &mut Options) {
    if let Some(zone) = settings.parsed("time_zone") {
        (options.zone, options.zone_is_given) = (zone, true);
    }
}

fn read_limit(settings: &Settings<'_>, options: &mut Options) {
    if let Some(limit) = settings.parsed::<RowLimit>("max_rows") {
        limit.set(options);
    }
}

fn read_key_since(settings: &Settings<'_>, options: &Options) -> Option<DateTime<Utc>> {
    if settings.has("key_since") {
        settings.require("idempotency_key", "the key that `key_since` is about");
    }
    settings.read("key_since", |text| {
        let time =
            match Value::parse(&variables::expand(text)?, &Type::TimestampTz(TimeUnit::Microsecond), options.zone) {
                Ok(Value::Integer(micros)) => i64::try_from(micros).ok().and_then(DateTime::from_timestamp_micros),
                _ => None,
            };
        match time {
            None => Err(Error::invalid("write a time as \"2026-03-01\" or \"2026-03-01 12:00\"")),
            Some(time) if time > Utc::now() => Err(Error::invalid(
                "this run would use the key before that time; give an earlier one, or a `time_zone`",
            )),
            Some(time) => Ok(time),
        }
    })
}

fn read_erasure(settings: &Settings<'_>, options: &mut Options) {
    options.force = settings.is_set("force");
    let erase = &mut options.erase;
    erase.imported = settings.choice("imported", &[("remove", Imported::Remove), ("keep", Imported::Keep)]);
    erase.history =
        settings.choice("history", &[("rewrite", HistoryChoice::Rewrite), ("expire", HistoryChoice::Expire)]);
    erase.grace = settings.is_set("grace");
    erase.skip_vacuum = settings.flag("vacuum") == Some(false);
    erase.removes_old_versions = settings.is_set("remove_old_versions");
}

fn condition(settings: &Settings<'_>) -> Option<Predicate> {
    if settings.is_in_several_layers("where") {
        let why = "both the step and this table have `where`, and one could replace or narrow the other; give each \
                   table its whole condition";
        settings.mistake("where", why);
    }
    settings.sql("where", Predicate::parse)
}

fn rows(settings: &Settings<'_>, takes_all: bool) -> Option<Rows> {
    let (filter, files, on) = (condition(settings), files(settings, "keys"), key_names(settings));
    let (ignore_case, exact) = (settings.is_set("ignore_case"), settings.is_set("exact"));
    if ignore_case && exact {
        settings.mistake("exact", "`exact` contradicts `ignore_case`");
    }
    if takes_all && settings.is_set("all") {
        if ["where", "keys", "on"].into_iter().any(|key| settings.has(key)) {
            settings.mistake("all", "`all` means every row, so it goes with neither `where` nor `keys`");
        }
        return Some(Rows::Where(Predicate::always()));
    }
    if !settings.has("keys") && !settings.has("on") {
        settings.require(
            "where",
            if takes_all { "it, or `keys` and `on`, or all = true" } else { "it, or `keys` and `on`" },
        );
        for key in ["ignore_case", "exact"].into_iter().filter(|key| settings.is_set(key)) {
            settings.mistake(key, format!("`{key}` is for `keys`, and does nothing to `where`"));
        }
        return filter.map(Rows::Where);
    }
    settings.require("keys", "the file that `on` is for");
    settings.require("on", "the key's columns, such as on = \"email\"");
    Some(Rows::Keys(Box::new(KeyFiles { files: files?, on: on?, filter, ignore_case, exact })))
}

fn replace(settings: &Settings<'_>) -> Option<Replace> {
    let (filter, on) = (condition(settings).map(Replace::Where), columns(settings, "on").map(Replace::On));
    let (partitions, all) = (settings.is_set("partitions"), settings.is_set("all"));
    if [settings.has("where"), settings.has("on"), partitions, all].into_iter().filter(|given| *given).count() != 1 {
        settings.source.mistake(settings.line, "give one of `where`, `on`, partitions = true and all = true");
    }
    filter.or(on).or(partitions.then_some(Replace::Partitions)).or(all.then_some(Replace::All))
}

fn key_names(settings: &Settings<'_>) -> Option<Vec<KeyName>> {
    Some(settings.read_list("on", |text| KeyName::parse_list(&variables::refuse(text)?))?.concat())
}

fn columns(settings: &Settings<'_>, key: &'static str) -> Option<Vec<String>> {
    let column = |name: KeyName| match name.input() == name.table() {
        true => Ok(name.table().to_owned()),
        false => Err(Error::invalid("only a key file's columns can be renamed")),
    };
    let list = |text: &str| KeyName::parse_list(text)?.into_iter().map(column).collect::<Result<Vec<_>>>();
    Some(settings.read_list(key, list)?.concat())
}

fn key_and_order(settings: &Settings<'_>) -> (Option<Vec<String>>, Option<String>) {
    settings.require("on", "the key's columns, such as on = \"id\"");
    let mut order = columns(settings, "order_by").unwrap_or_default();
    if order.len() > 1 {
        settings.mistake("order_by", "`order_by` takes one column");
    }
    (columns(settings, "on"), order.pop())
}

fn new_rows(settings: &Settings<'_>) -> Option<Files> {
    settings.require("from", "the file with the rows");
    files(settings, "from")
}

fn files(settings: &Settings<'_>, key: &'static str) -> Option<Files> {
    let options = read_options(settings);
    if let Err(error) = options.validate() {
        settings.mistake(key, error);
    }
    Some(Files(settings.paths(key)?, options))
}

fn read_options(settings: &Settings<'_>) -> ReadOptions {
    type Switch = fn(ReadOptions, bool) -> ReadOptions;
    const SWITCHES: &[(&str, Switch)] = &[
        ("allow_exponent", ReadOptions::allow_exponent),
        ("allow_missing_columns", ReadOptions::allow_missing_columns),
        ("backslash_escapes", ReadOptions::backslash_escapes),
        ("header", ReadOptions::header),
        ("hidden_rows", ReadOptions::hidden_rows),
        ("hive_partitioning", ReadOptions::hive_partitioning),
        ("ignore_extra_columns", ReadOptions::ignore_extra_columns),
        ("keep_blank_rows", ReadOptions::keep_blank_rows),
        ("quotes", ReadOptions::quotes),
        ("trim", ReadOptions::trim),
    ];
    let delimiter = |text: &str| match text {
        "tab" | "\\t" => Ok('\t'),
        _ => text.parse().map_err(|_| Error::invalid("give one character, or \"tab\"")),
    };
    let mut options = ReadOptions::default();
    for (key, set) in SWITCHES {
        options = settings.flag(key).into_iter().fold(options, set);
    }
    options = settings.parsed("input_format").into_iter().fold(options, ReadOptions::format);
    options = settings.read("delimiter", delimiter).into_iter().fold(options, ReadOptions::delimiter);
    options = settings.parsed("skip_rows").into_iter().fold(options, ReadOptions::skip_rows);
    options = settings.text("sheet").into_iter().fold(options, ReadOptions::sheet);
    options = settings.parsed("max_expansion").into_iter().fold(options, ReadOptions::max_expansion);
    options = settings.parsed("epoch").into_iter().fold(options, ReadOptions::epoch);
    options = settings.text("encoding").into_iter().fold(options, ReadOptions::encoding);
    options = settings.text("date_format").into_iter().fold(options, ReadOptions::date_format);
    options = settings.parsed("decimal_separator").into_iter().fold(options, ReadOptions::decimal_separator);
    settings.read_list("null", variables::expand).into_iter().flatten().fold(options, ReadOptions::null)
}
