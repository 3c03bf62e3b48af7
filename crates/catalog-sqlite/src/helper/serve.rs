//! The helper's side.

use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::parent_id;
use std::time::Duration;

use lakecull_sql::{Cell, Connection, ErrorClass, RowSink, SqlError};

use super::wire::{BUFFER_BYTES, Reply, Request, Value, decode, frame, read_body};

const PARENT_CHECK: Duration = Duration::from_millis(250);

/// The whole work of a helper: see [`use_helpers`](crate::use_helpers). It ends when the parent hangs up or dies.
pub fn serve() -> io::Result<()> {
    let mut input = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut output = BufWriter::with_capacity(BUFFER_BYTES, input.try_clone()?);
    exit_with_parent()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let mut open: Option<Box<dyn Connection>> = None;
    while let Ok(body) = read_body(&mut input) {
        let request: Request<'_> = decode(&body)?;
        let mut sent: io::Result<()> = Ok(());
        let mut send_row = |statement: usize, cells: &[Cell<'_>]| {
            if sent.is_ok() {
                let row = Reply::Row { statement, values: cells.iter().copied().map(Value::of).collect() };
                sent = frame(&row).and_then(|bytes| output.write_all(&bytes));
            }
        };
        let reply = match runtime.block_on(answer(request, &mut open, &mut send_row)) {
            Ok(affected) => Reply::Done(affected),
            Err(error) => Reply::Failed { class: error.class(), message: error.to_string() },
        };
        sent?;
        output.write_all(&frame(&reply)?)?;
        output.flush()?;
    }
    if let Some(connection) = open {
        runtime.block_on(connection.close());
    }
    Ok(())
}

async fn answer(
    request: Request<'_>,
    open: &mut Option<Box<dyn Connection>>,
    sink: &mut RowSink<'_>,
) -> Result<Vec<u64>, SqlError> {
    match request {
        Request::Open { path, create } => *open = Some(crate::connection::open(&path, create).await?),
        Request::Run(script) => {
            let connection = open.as_mut().ok_or_else(|| SqlError::new(ErrorClass::Lost, "the catalog is not open"))?;
            return connection.run(&script, sink).await;
        }
        Request::Close => {
            if let Some(connection) = open.take() {
                connection.close().await;
            }
        }
    }
    Ok(Vec::new())
}

/// A fork of the parent keeps the socket open, and a dead parent's transaction must not keep the catalog locked.
fn exit_with_parent() -> io::Result<()> {
    let parent = parent_id();
    let _detached: std::thread::JoinHandle<()> = std::thread::Builder::new().spawn(move || {
        while parent_id() == parent {
            std::thread::sleep(PARENT_CHECK);
        }
        std::process::exit(1)
    })?;
    Ok(())
}
