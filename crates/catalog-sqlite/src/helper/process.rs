//! Starting helpers, keeping them between connections, and ending them.

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::wire::{Request, frame, read_body};

const MOST_IDLE: usize = 4;
/// Closing may roll back or checkpoint. If that is cut short, the next connection finishes it.
const LONGEST_CLOSE: Duration = Duration::from_secs(10);

struct Helpers {
    /// The process whose children they are.
    owner: u32,
    command: Arc<[OsString]>,
    idle: Vec<Helper>,
}

fn helpers() -> MutexGuard<'static, Option<Helpers>> {
    static HELPERS: Mutex<Option<Helpers>> = Mutex::new(None);
    HELPERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on, each connection lives in a child process. `command` is a program that calls [`serve`](crate::serve),
/// and its arguments.
///
/// Call it again after a fork. Helpers that were started by another command are not used again.
pub fn use_helpers(command: Vec<OsString>) {
    let (mut helpers, owner) = (helpers(), std::process::id());
    if let Some(inherited) = helpers.take_if(|helpers| helpers.owner != owner) {
        // They still serve the parent, and a daemon may have given their descriptors to other files by now.
        std::mem::forget(inherited);
    }
    if helpers.as_ref().is_none_or(|helpers| helpers.command[..] != command[..]) {
        *helpers = Some(Helpers { owner, command: command.into(), idle: Vec::new() });
    }
}

/// None if connections live in this process.
pub(crate) fn helper_command() -> Option<Arc<[OsString]>> {
    helpers().as_ref().map(|helpers| Arc::clone(&helpers.command))
}

/// Once it has been dropped, its process has ended and holds no lock.
pub(super) struct Helper {
    command: Arc<[OsString]>,
    child: Child,
    socket: UnixStream,
}

impl Helper {
    pub(super) fn start(command: &Arc<[OsString]>) -> io::Result<Self> {
        let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let (socket, theirs) = UnixStream::pair()?;
        let child = Command::new(program)
            .args(arguments)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            // Ctrl-C goes to the terminal's whole process group, and must not interrupt a commit.
            .process_group(0)
            .spawn()?;
        Ok(Self { command: Arc::clone(command), child, socket })
    }

    /// It may have died since it was last used.
    pub(super) fn take_idle() -> Option<Self> {
        helpers().as_mut()?.idle.pop()
    }

    /// The socket, for use on the current runtime until [`release`](Self::release).
    pub(super) fn stream(&self) -> io::Result<tokio::net::UnixStream> {
        self.socket.set_nonblocking(true)?;
        tokio::net::UnixStream::from_std(self.socket.try_clone()?)
    }

    /// Blocks until its connection has closed, and keeps it for the next. No request may be under way.
    pub(super) fn release(mut self) {
        if self.close_connection().is_err() {
            return;
        }
        let mut helpers = helpers();
        if let Some(helpers) = helpers.as_mut()
            && Arc::ptr_eq(&helpers.command, &self.command)
            && helpers.idle.len() < MOST_IDLE
        {
            helpers.idle.push(self);
        }
    }

    fn close_connection(&mut self) -> io::Result<()> {
        self.socket.set_nonblocking(false)?;
        self.socket.set_read_timeout(Some(LONGEST_CLOSE))?;
        self.socket.write_all(&frame(&Request::Close)?)?;
        read_body(&mut self.socket).map(drop)
    }

    /// Ends it, and gives the last line of its standard error.
    pub(super) fn last_words(mut self) -> Option<String> {
        let errors = self.child.stderr.take()?;
        drop(self);
        io::read_to_string(errors).ok()?.lines().next_back().map(str::to_owned)
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        // This ends a helper that can no longer be sent a signal, as after a change of user.
        let _ = self.socket.shutdown(Shutdown::Both);
        // If the host has reaped it, its id may be another process's by now.
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}
