//! The shape of a job file: a lake, defaults, and steps with their tables.

use std::path::Path;

use lakecull_core::{Error, Result};
use toml::de::{DeTable, DeValue};

use super::action::{self, COMMANDS, Command, Work};
use super::settings::{Settings, Source, Value, text_of};
use super::tables::Selector;
use super::variables;
use crate::{Lake, LakeBuilder};

pub(super) struct JobFile {
    /// Its path, for messages.
    pub(super) name: String,
    pub(super) lake: LakeSettings,
    pub(super) steps: Vec<Step>,
}

pub(super) struct Step {
    pub(super) name: Option<String>,
    pub(super) line: usize,
    pub(super) command: &'static str,
    /// The work for each name or pattern, in the file's order. Without a selector, it is for the whole lake.
    pub(super) entries: Vec<(Option<Selector>, Work)>,
    /// Whether `tables` gives each entry keys of its own, rather than being a list.
    pub(super) has_keys_by_table: bool,
    pub(super) except: Vec<Selector>,
}

impl JobFile {
    pub(super) fn parse(text: &str, name: String, folder: &Path) -> Result<Self> {
        let source = Source::new(text, folder);
        let root = DeTable::parse(text).map_err(|error| {
            let line = source.line_at(error.span().map_or(0, |span| span.start));
            Error::invalid(format!("{name}:{line}: this is not valid TOML: {}", error.message()))
        })?;
        let root = root.get_ref();
        let top = Settings::new(&source, 1, vec![root]);
        let lake = LakeSettings::read(&top);
        action::read_defaults(&top);
        let listed = top.value("step").and_then(|steps| steps.get_ref().as_array()).map_or(&[][..], |steps| &steps[..]);
        if listed.is_empty() {
            top.mistake("step", "the job has no steps; start each with a line [[step]]");
        }
        top.refuse_other_keys(root, "the top of a job", "put it under a [[step]]");
        // A key that the top may not have must not act as a default too.
        let defaults = root.iter().filter(|(key, _)| action::DEFAULTS.contains(&&**key.get_ref()));
        let defaults: DeTable<'_> = defaults.map(|(key, value)| (key.clone(), value.clone())).collect();
        let steps = listed.iter().filter_map(|step| Step::read(&source, step, &defaults)).collect();
        source.mistakes.take().finish(&name)?;
        Ok(Self { name, lake, steps })
    }
}

impl Step {
    fn read<'a>(source: &'a Source<'a>, value: &'a Value<'a>, defaults: &'a DeTable<'a>) -> Option<Self> {
        let line = source.line(value);
        let Some(table) = value.get_ref().as_table() else {
            source.mistake(line, "start each step with a line [[step]]");
            return None;
        };
        let own = Settings::new(source, line, vec![table]);
        own.require("command", "what the step does, such as command = \"delete\"");
        let command = own.choice("command", &COMMANDS)?;
        let (name, _) = COMMANDS.into_iter().find(|(_, known)| *known == command)?;
        let owner = format!("the command {name}");
        let help = format!("its keys are the flags of `lakecull {name}`, with _ between words");

        let named = own.value("tables").map(|tables| entries(source, tables));
        if !matches!(command, Command::Expire | Command::Cleanup) || own.has("except") {
            own.require("tables", "a name, a pattern such as \"logs_*\", or a list of them");
        }
        // The step's keys are checked even if it names no table.
        let named =
            named.filter(|named| !named.is_empty()).map_or(vec![None], |named| named.into_iter().map(Some).collect());
        let mut work = Vec::new();
        for entry in named {
            let (selector, keys) = entry.unzip();
            let keys = keys.flatten();
            let line = selector.as_ref().filter(|_| keys.is_some()).map_or(line, |selector| selector.line);
            let settings = Settings::new(source, line, keys.into_iter().chain([table, defaults]).collect());
            work.extend(Work::read(command, &settings).map(|read| (selector, read)));
            if let Some(keys) = keys {
                let help = format!("{help}. Write a table's name in quotes if it has a dot");
                settings.refuse_other_keys(keys, &owner, &help);
            }
            for key in ["command", "name", "tables", "except"] {
                settings.value(key);
            }
            settings.refuse_other_keys(table, &owner, &help);
        }
        let has_keys_by_table = own.value("tables").is_some_and(|tables| tables.get_ref().is_table());
        let except = own.value("except").map(|names| selectors(source, names)).unwrap_or_default();
        Some(Self { name: own.text("name"), line, command: name, entries: work, has_keys_by_table, except })
    }
}

/// The names and patterns under `tables`, each with any keys of its own.
fn entries<'a>(source: &Source<'_>, tables: &'a Value<'a>) -> Vec<(Selector, Option<&'a DeTable<'a>>)> {
    let Some(tables) = tables.get_ref().as_table().filter(|tables| !tables.is_empty()) else {
        return selectors(source, tables).into_iter().map(|selector| (selector, None)).collect();
    };
    let mut in_order: Vec<_> = tables.iter().collect();
    in_order.sort_by_key(|(name, _)| name.span().start);
    let mut entries = Vec::new();
    for (name, keys) in in_order {
        let line = source.line(name);
        match (Selector::parse(name.get_ref(), line), keys.get_ref()) {
            (Ok(selector), DeValue::Table(keys)) => entries.push((selector, Some(keys))),
            (Err(error), _) => source.mistake(line, error),
            _ => source.mistake(
                line,
                format!(
                    "`{}` stands among the step's tables; give a table's keys in braces, as in events = {{ where = \"…\" }}, \
                     and put the step's own keys above [step.tables]",
                    name.get_ref()
                ),
            ),
        }
    }
    entries
}

fn selectors(source: &Source<'_>, names: &Value<'_>) -> Vec<Selector> {
    let items = match names.get_ref() {
        DeValue::Array(items) => &items[..],
        DeValue::Table(table) if table.is_empty() => &[],
        _ => std::slice::from_ref(names),
    };
    if items.is_empty() {
        source.mistake(source.line(names), "this names no table");
    }
    let parse = |item: &Value<'_>| {
        let line = source.line(item);
        text_of(item).and_then(|text| Selector::parse(text, line)).map_err(|error| source.mistake(line, error)).ok()
    };
    items.iter().filter_map(parse).collect()
}

/// What the file says of its lake.
#[derive(Default, PartialEq)]
pub(super) struct LakeSettings {
    address: Option<String>,
    catalog: Option<String>,
    pub(super) branch: Option<String>,
    metadata_schema: Option<String>,
    override_data_path: Option<String>,
    catalog_options: Vec<(String, String)>,
}

impl LakeSettings {
    fn read(top: &Settings<'_>) -> Self {
        let folder = top.source.folder;
        let mut catalog_options = Vec::new();
        match top.value("catalog_options").map(Value::get_ref) {
            None => {}
            Some(DeValue::Table(options)) => {
                for (name, value) in options {
                    match text_of(value).and_then(variables::expand) {
                        Ok(value) => catalog_options.push((name.get_ref().to_string(), value)),
                        Err(error) => {
                            top.source.mistake(top.source.line(name), format!("`{}`: {error}", name.get_ref()))
                        }
                    }
                }
            }
            Some(_) => top.mistake("catalog_options", "write catalog_options = { name = \"value\" }"),
        }
        if top.has("catalog") && top.has("lake") {
            top.mistake("catalog", "`catalog` takes the place of `lake`, so give only one");
        }
        Self {
            address: top.read("lake", |text| variables::address(text, folder)),
            catalog: top.text("catalog"),
            branch: top.text("branch"),
            metadata_schema: top.text("metadata_schema"),
            override_data_path: top
                .read("override_data_path", |text| Ok(variables::path(text, folder)?.to_string_lossy().into_owned())),
            catalog_options,
        }
    }

    pub(super) fn is_described(&self) -> bool {
        *self != Self::default()
    }

    pub(super) fn builder(&self, file: &str) -> Result<LakeBuilder> {
        let from_environment = || std::env::var("LAKECULL_LAKE").ok().filter(|address| !address.is_empty());
        let mut builder = match (&self.catalog, self.address.clone().or_else(from_environment)) {
            (Some(name), _) => Lake::from_pyiceberg(name)?,
            (None, Some(address)) => Lake::builder(address),
            (None, None) => {
                return Err(Error::invalid(format!(
                    "{file} names no lake; give `lake` or `catalog` above the first step, or set LAKECULL_LAKE"
                )));
            }
        };
        builder = self.branch.iter().fold(builder, LakeBuilder::branch);
        builder = self.metadata_schema.iter().fold(builder, LakeBuilder::metadata_schema);
        builder = self.override_data_path.iter().fold(builder, LakeBuilder::override_data_path);
        Ok(self.catalog_options.iter().fold(builder, |builder, (name, value)| builder.catalog_option(name, value)))
    }
}
