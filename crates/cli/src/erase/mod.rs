//! The `erase` command: asking first, and keeping the receipt.

mod args;
pub(crate) mod receipt;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use lakecull::{Change, Error, HistoryChoice, Imported, KeyName, Receipt, Result};

pub(crate) use self::args::{EraseArgs, adjust};
use self::args::{HistoryArg, ImportedArg};
use crate::change::perform;
use crate::matching::confirm_writable;
use crate::{flags, input, output, progress};

/// The erasure has run, and a copy of the rows remains.
pub(crate) const INCOMPLETE: u8 = 6;

pub(crate) async fn run(args: EraseArgs) -> Result<ExitCode> {
    if let Some(path) = &args.receipt {
        // The counts of an erasure cannot be had again.
        confirm_writable("--receipt", path, &args.keys)?;
        if args.matching.unmatched.as_ref() == Some(path) {
            return Err(Error::invalid("--receipt and --unmatched name the same file"));
        }
    }
    let build = async {
        let predicate = args.predicate.as_deref().map(input::sql).transpose()?;
        let on = args.on.as_deref().map(KeyName::parse_list).transpose()?;
        let (lake, table) = args.table.open().await?;
        let change = match on {
            Some(on) => table.erase_keys(args.matching.keys(&args.input, &args.keys, on, predicate)?),
            _ => table.erase(predicate.ok_or_else(|| Error::invalid("give --where or --keys"))?),
        };
        Ok((lake, configured(change, &args)))
    };
    let (mut receipt, finished) = perform(&args.table.lake, &args.change, build).await?;
    for remnant in &mut receipt.remaining {
        remnant.reason = flags::for_options(&remnant.reason);
    }
    for warning in &mut receipt.report.warnings {
        *warning = flags::for_options(warning);
        output::warning(warning);
    }

    let json = finished.target().added_to(receipt::to_json(&receipt, finished.elapsed));
    let mut text = receipt::to_text(&receipt, finished.elapsed);
    text.extend(finished.target().lines().iter().map(|line| format!("\n{}", output::printable(line))));
    let shown = if args.change.json { json.to_string() } else { text };
    // The rows are gone, so failing to describe that must not look like failing to erase them.
    if let Err(error) = output::line(&shown) {
        output::warning(&format!("the erasure has run, but {error}"));
    }
    let mut is_whole = receipt.dry_run || receipt.is_complete();
    if !is_whole {
        let places: Vec<_> = receipt.remaining.iter().map(|remnant| remnant.place.name()).collect();
        output::error(&format!("the erasure is not complete; see the receipt for: {}", places.join(", ")));
    }
    if let Some(path) = &args.receipt
        && let Err(error) = save(path, &format!("{json:#}\n"))
    {
        output::error(&format!(
            "the erasure has run, but {} cannot be written ({error}); its receipt: {json}",
            path.display()
        ));
        is_whole = false;
    }
    Ok(if is_whole { ExitCode::SUCCESS } else { ExitCode::from(INCOMPLETE) })
}

fn configured(mut change: Change<Receipt>, args: &EraseArgs) -> Change<Receipt> {
    change = match args.imported {
        Some(ImportedArg::Remove) => change.imported(Imported::Remove),
        Some(ImportedArg::Keep) => change.imported(Imported::Keep),
        None => change,
    };
    change = match args.history {
        Some(HistoryArg::Rewrite) => change.history(HistoryChoice::Rewrite),
        Some(HistoryArg::Expire) => change.history(HistoryChoice::Expire),
        None => change,
    };
    if !args.yes && io::stdin().is_terminal() && io::stderr().is_terminal() {
        change = change.confirm_with(|counts| async move {
            tokio::task::spawn_blocking(move || progress::paused(|| ask(&[counts]))).await.unwrap_or(false)
        });
    }
    change = args.cluster.as_deref().into_iter().fold(change, Change::cluster);
    change.force(args.force).grace(args.grace).vacuum(!args.no_vacuum).remove_old_versions(args.remove_old_versions)
}

pub(crate) fn ask(erasures: &[Receipt]) -> bool {
    for warning in erasures.iter().flat_map(|counts| &counts.report.warnings) {
        output::warning(&flags::for_options(warning));
    }
    let mut answer = String::new();
    let counts: String = erasures.iter().map(|counts| receipt::counts(counts) + "\n").collect();
    let asked = write!(io::stderr(), "{counts}This cannot be undone. Erase them? [y/N] ");
    asked.is_ok()
        && io::stdin().read_line(&mut answer).is_ok()
        && matches!(answer.trim().to_ascii_lowercase().as_str(), "y" | "yes")
}

/// A file that exists is replaced in one move, so that a full disk or a crash cannot lose the receipts in it.
pub(crate) fn save(path: &Path, text: &str) -> io::Result<()> {
    // /dev/stdout may lead to a file that is open.
    if path.is_file() && !path.starts_with("/dev/stdout") && !path.starts_with("/dev/fd") {
        let path = path.canonicalize()?;
        match tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path)) {
            Ok(mut file) => {
                file.write_all(text.as_bytes())?;
                file.as_file().set_permissions(path.metadata()?.permissions())?;
                file.as_file().sync_all()?;
                return file.persist(&path).map(drop).map_err(|failure| failure.error);
            }
            // The file may be writable in a folder that is not.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
            Err(error) => return Err(error),
        }
    }
    let mut file = File::create(path)?;
    file.write_all(text.as_bytes())?;
    // A pipe or a terminal cannot be synced.
    if file.metadata()?.is_file() { file.sync_all() } else { Ok(()) }
}
