//! The `sql` command.

use lakecull::Result;

use crate::args::SqlArgs;

#[cfg(feature = "sql")]
pub(crate) async fn run(args: SqlArgs) -> Result<()> {
    use lakecull::{Error, SqlOutcome};

    use crate::{change, input, inspect, output};

    let build = async {
        let statement = input::sql(&args.statement)?;
        let lake = args.lake.builder()?.open().await?;
        let change = lake.sql(statement).allow_empty(args.allow_empty);
        Ok((lake, change))
    };
    let (outcome, finished) = change::perform(&args.lake, &args.change, build).await?;
    match outcome {
        SqlOutcome::Changed { report, .. } => finished.print(report),
        SqlOutcome::Analyzed { plan, report, .. } => {
            if !args.change.json {
                // The change has been made, and its report says so if output is broken.
                let _ = output::line(&plan);
            }
            finished.print(report);
        }
        SqlOutcome::Plan(plan) => {
            output::line(&if args.change.json { serde_json::json!({ "plan": plan }).to_string() } else { plan })?;
        }
        SqlOutcome::Rows(_) if args.change.json && crate::host::current().is_none() => {
            return Err(Error::invalid("--json is for a change's report; for a query's rows use --format jsonl"));
        }
        SqlOutcome::Rows(rows) => finished.cancel.unless_cancelled(inspect::print_rows(rows, args.format)).await?,
        _ => return Err(Error::unsupported("this statement's result cannot be printed")),
    }
    Ok(())
}

#[cfg(not(feature = "sql"))]
pub(crate) async fn run(_: SqlArgs) -> Result<()> {
    Err(lakecull::Error::unsupported(
        "this build of lakecull lacks the `sql` feature; install it with `--features sql`",
    ))
}
