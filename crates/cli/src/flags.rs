//! The library's messages name its own options. Here they become the command line's flags, or a host's keywords.

use crate::output::shell_word;

/// The types whose methods are options.
const OWNERS: [&str; 12] = [
    "Change",
    "Cleanup",
    "Expire",
    "Dedupe",
    "KeyName",
    "Keys",
    "LakeBuilder",
    "Merge",
    "ReadOptions",
    "Replace",
    "Scan",
    "TableDefinition",
];

/// Options whose flag is not their own name with dashes.
const SPECIAL: [(&str, &str); 6] = [
    ("Change::row_limit", "--max-rows"),
    ("Dedupe::filter", "--where"),
    ("KeyName::parse_list", "--on"),
    ("Keys::filter", "--where"),
    ("ReadOptions::format", "--input-format"),
    ("Scan::filter", "--where"),
];

/// The message, with each option such as `` `ReadOptions::date_format("dmy")` `` spelt `--date-format dmy`.
pub(crate) fn for_options(message: &str) -> String {
    respelt(message, if crate::host::current().is_some() { keyword } else { with_value })
}

/// The same, spelt `date_format = "dmy"` as in a job file.
pub(crate) fn for_job(message: &str) -> String {
    respelt(message, job_key)
}

/// `spell` gets each option's flag and its Rust arguments.
fn respelt(message: &str, spell: fn(&str, &str) -> String) -> String {
    let (mut spelt, mut rest) = (String::new(), message);
    while let Some((before, after)) = rest.split_once('`') {
        spelt.push_str(before);
        match after.split_once('`').and_then(|(option, after)| Some((flag(option)?, after))) {
            Some(((flag, arguments), after)) => {
                spelt.push_str(&spell(&flag, arguments));
                rest = after;
            }
            None => {
                spelt.push('`');
                rest = after;
            }
        }
    }
    spelt + rest
}

fn flag(option: &str) -> Option<(String, &str)> {
    let special = |name: &str| SPECIAL.iter().find(|(known, _)| *known == name).map(|(_, flag)| (*flag).to_owned());
    let (name, arguments) = option.strip_suffix(')').and_then(|call| call.split_once('(')).unwrap_or((option, ""));
    let (_, method) = name.split_once("::").filter(|(owner, _)| OWNERS.contains(owner))?;
    let flag = special(name).unwrap_or_else(|| format!("--{}", method.to_lowercase().replace('_', "-")));
    Some((flag, arguments))
}

fn with_value(flag: &str, arguments: &str) -> String {
    match arguments {
        "" | "true" => flag.to_owned(),
        "false" => flag.replacen("--", "--no-", 1),
        _ => format!("{flag} {}", shell_word(&value(arguments))),
    }
}

fn job_key(flag: &str, arguments: &str) -> String {
    let key = flag.trim_start_matches('-').replace('-', "_");
    match arguments {
        "" => format!("`{key}`"),
        "true" | "false" => format!("`{key} = {arguments}`"),
        _ => match serde_json::from_str::<(String, String)>(&format!("[{arguments}]")) {
            Ok((name, text)) => format!("`{key}s.{} = {}`", serde_json::json!(name), serde_json::json!(text)),
            Err(_) => format!("`{key} = {}`", serde_json::json!(value(arguments))),
        },
    }
}

/// A flag and a Rust argument as Python's keyword argument.
fn keyword(flag: &str, arguments: &str) -> String {
    let name = flag.trim_start_matches('-').replace('-', "_");
    match arguments {
        // Whether it takes a value is not known here, so the host spells it.
        "" => flag.to_owned(),
        "true" => format!("{name}=True"),
        "false" => format!("{name}=False"),
        _ if arguments.chars().all(|letter| letter.is_ascii_digit() || letter.is_ascii_uppercase()) => {
            format!("{name}={arguments}")
        }
        _ => match serde_json::from_str::<(String, String)>(&format!("[{arguments}]")) {
            Ok((key, text)) => format!("{name}s={}", serde_json::json!({ key: text })),
            Err(_) => format!("{name}={}", serde_json::json!(value(arguments))),
        },
    }
}

/// A Rust argument as a flag's value.
fn value(argument: &str) -> String {
    match argument {
        "InputFormat::JsonLines" => "jsonl".to_owned(),
        "WriteMode::MergeOnRead" => "merge-on-read".to_owned(),
        "WriteMode::CopyOnWrite" => "copy-on-write".to_owned(),
        _ => match ["InputFormat::", "EpochUnit::", "Imported::", "HistoryChoice::"]
            .iter()
            .find_map(|choice| argument.strip_prefix(choice))
        {
            Some(format) => format.to_lowercase(),
            None => unquoted(argument),
        },
    }
}

/// The text of a string or character literal. Two strings, a name and a value, become `name=value`.
fn unquoted(argument: &str) -> String {
    match serde_json::from_str::<Vec<String>>(&format!("[{argument}]")) {
        Ok(texts) => texts.join("="),
        Err(_) => argument.trim_matches(['"', '\'']).to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::path::Path;

    use clap::CommandFactory;

    use super::*;

    #[test]
    fn options_become_flags_and_other_text_stays() {
        let message = "a ` and `x`; use `ReadOptions::date_format(\"dmy\")`, `ReadOptions::header(false)`, \
                       `ReadOptions::format(InputFormat::Lines)`, `ReadOptions::delimiter(';')` or `Replace::All`";
        let spelt = "a ` and `x`; use --date-format dmy, --no-header, --input-format lines, --delimiter ';' or --all";
        assert_eq!(for_options(message), spelt);
    }

    fn code_lines(folder: &Path, lines: &mut Vec<String>) {
        for entry in std::fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            if path.ends_with("tests") || path.ends_with("tests.rs") || path.ends_with("bin") {
                continue;
            } else if path.is_dir() {
                code_lines(&path, lines);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let text = std::fs::read_to_string(path).unwrap();
                lines.extend(text.lines().filter(|line| !line.trim_start().starts_with("//")).map(str::to_owned));
            }
        }
    }

    #[test]
    fn the_library_names_no_flag_and_only_options_that_have_one() {
        let command = crate::args::Cli::command();
        let arguments = command.get_subcommands().flat_map(|command| command.get_arguments());
        let flags: BTreeSet<String> = arguments.filter_map(|flag| Some(format!("--{}", flag.get_long()?))).collect();
        let mut lines = Vec::new();
        for entry in std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).unwrap() {
            let folder = entry.unwrap().path();
            if !folder.ends_with("cli") && !folder.ends_with("python") && folder.join("src").is_dir() {
                code_lines(&folder.join("src"), &mut lines);
            }
        }
        let flags_in = |line: &str| -> Vec<String> {
            let words = line.split(|letter: char| !letter.is_ascii_lowercase() && letter != '-');
            words.filter(|word| word.starts_with("--") && word.len() > 3).map(str::to_owned).collect()
        };
        let mut faults = Vec::new();
        let mut options = 0;
        for line in &lines {
            let (written, spelt) = (flags_in(line), flags_in(&for_options(line)));
            options += spelt.len() - written.len();
            if written.iter().any(|flag| flags.contains(flag))
                || spelt.iter().any(|flag| !flags.contains(flag) && !written.contains(flag))
            {
                faults.push(line.trim());
            }
        }
        assert!(faults.is_empty() && options > 10, "{faults:#?}");
    }
}
