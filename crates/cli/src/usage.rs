//! Mistakes in the arguments that clap cannot see, and that need no lake to be found.

use lakecull::{Error, KeyName, Result};

use crate::args::{ChangeArgs, Command, LakeArgs};
use crate::input::column_names;

pub(crate) fn check(command: &Command) -> Result<()> {
    match command {
        Command::Delete(args) => {
            args.on.as_deref().map(KeyName::parse_list).transpose()?;
            args.input.options().validate()?;
            predicate(args.predicate.as_deref())?;
            change(&args.table.lake, &args.change)
        }
        Command::Erase(args) => {
            no_sample(&args.change, "`lakecull scan` takes the same --where and --keys")?;
            args.on.as_deref().map(KeyName::parse_list).transpose()?;
            args.input.options().validate()?;
            predicate(args.predicate.as_deref())?;
            change(&args.table.lake, &args.change)
        }
        Command::Overwrite(args) => {
            args.on.as_deref().map(column_names).transpose()?;
            args.input.options().validate()?;
            predicate(args.predicate.as_deref())?;
            change(&args.table.lake, &args.change)
        }
        Command::Update(args) => {
            args.on.as_deref().map(KeyName::parse_list).transpose()?;
            args.input.options().validate()?;
            if args.set.iter().any(|text| text.trim().is_empty()) {
                return Err(Error::invalid("--set is empty; is a variable not set?"));
            }
            predicate(args.predicate.as_deref())?;
            change(&args.table.lake, &args.change)
        }
        Command::Merge(args) => {
            crate::merge::key_and_order(&args.on, args.order_by.as_deref())?;
            args.input.options().validate()?;
            if args.delete_when.as_deref().is_some_and(|text| text.trim().is_empty()) {
                return Err(Error::invalid("--delete-when is empty; is a variable not set?"));
            }
            change(&args.table.lake, &args.change)
        }
        Command::Dedupe(args) => {
            crate::merge::key_and_order(&args.on, args.order_by.as_deref())?;
            predicate(args.predicate.as_deref())?;
            change(&args.table.lake, &args.change)
        }
        Command::Append(args) => {
            no_sample(&args.change, "an append changes no stored row")?;
            args.input.options().validate()?;
            change(&args.table.lake, &args.change)
        }
        Command::Undo(args) => change(&args.table.lake, &args.change),
        Command::Compact(args) => {
            predicate(args.predicate.as_deref())?;
            args.table.lake.builder().map(drop)
        }
        Command::Repair(args) => args.table.lake.builder().map(drop),
        Command::Expire(args) => args.lake.builder().map(drop),
        Command::Cleanup(args) => args.lake.builder().map(drop),
        Command::Sql(args) => change(&args.lake, &args.change),
        Command::Scan(args) => {
            args.on.as_deref().map(KeyName::parse_list).transpose()?;
            args.input.options().validate()?;
            args.columns.as_deref().map(column_names).transpose()?;
            predicate(args.predicate.as_deref())?;
            args.table.lake.builder().map(drop)
        }
        Command::Tables(args) => args.lake.builder().map(drop),
        Command::History(args) | Command::Check(args) | Command::Describe(args) => args.table.lake.builder().map(drop),
        Command::Run(_) | Command::Completions { .. } => Ok(()),
    }
}

fn no_sample(args: &ChangeArgs, why: &str) -> Result<()> {
    args.sample.map_or(Ok(()), |_| Err(Error::invalid(format!("this command has no --sample: {why}"))))
}

fn predicate(text: Option<&str>) -> Result<()> {
    match text {
        Some(text) if text.trim().is_empty() => Err(Error::invalid("--where is empty; is a variable not set?")),
        _ => Ok(()),
    }
}

fn change(lake: &LakeArgs, args: &ChangeArgs) -> Result<()> {
    if args.idempotency_key.as_deref() == Some("") {
        return Err(Error::invalid("--idempotency-key is empty; give one that names this run, or none"));
    }
    lake.builder().map(drop)
}
