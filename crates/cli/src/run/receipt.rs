//! One receipt for all of a job's erasures. It holds no error message, step name or path, since each can hold a key.

use std::path::Path;

use lakecull::chrono::{SecondsFormat, Utc};
use lakecull::{Error, JobReport, Result, StepOutcome, StepResult};
use serde_json::{Value, json};

use super::report::status_name;
use crate::erase;
use crate::matching::confirm_writable;

const EARLIER: &str = "earlier_runs";

/// A place for the receipt. A second run erases nothing and counts nothing, so it must not replace the first's counts.
pub(super) struct ReceiptFile<'a> {
    path: &'a Path,
    earlier: Vec<Value>,
}

impl<'a> ReceiptFile<'a> {
    pub(super) fn open(path: &'a Path) -> Result<Self> {
        confirm_writable("--receipt", path, &[])?;
        if !path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
            return Ok(Self { path, earlier: Vec::new() });
        }
        let file = std::fs::File::open(path).ok().map(std::io::BufReader::new);
        let mut last: Value = file.and_then(|file| serde_json::from_reader(file).ok()).unwrap_or_default();
        let Some(Value::Array(mut earlier)) = last.as_object_mut().and_then(|last| last.remove(EARLIER)) else {
            let path = path.display();
            return Err(Error::invalid(format!(
                "--receipt {path}: that exists and is no job's receipt; name another file"
            )));
        };
        earlier.push(last);
        Ok(Self { path, earlier })
    }

    /// The error holds the receipt itself, which cannot be had again.
    pub(super) fn save(self, report: &JobReport) -> Result<(), String> {
        let erasures = || report.results.iter().filter(|result| result.command == "erase");
        let rows = erasures().map(|result| match &result.outcome {
            StepOutcome::Erased(receipt) => receipt.rows_erased,
            _ => 0,
        });
        let json = json!({
            "operation": "run",
            "time": Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true),
            "complete": erasures().all(StepResult::is_done),
            "rows_erased": rows.fold(0, u64::saturating_add),
            "erasures": erasures().map(erasure).collect::<Vec<_>>(),
            EARLIER: self.earlier,
        });
        erase::save(self.path, &format!("{json:#}\n")).map_err(|error| {
            format!("the job has run, but {} cannot be written ({error}); its receipt: {json}", self.path.display())
        })
    }
}

fn erasure(result: &StepResult) -> Value {
    let mut json = match &result.outcome {
        StepOutcome::Erased(receipt) => erase::receipt::to_json(receipt, result.elapsed),
        _ => json!({ "table": result.table.as_ref().map(ToString::to_string), "complete": false }),
    };
    (json["step"], json["status"]) = (result.step.into(), status_name(result).into());
    json
}
