use tokio::io::{AsyncRead, AsyncWrite};

pub use self::platform::{Relay, connect_socket};

/// A connection of any kind.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Copies bytes both ways, in the background, until either side closes or fails.
pub fn forward(mut driver: Box<dyn Stream>, mut server: Box<dyn Stream>) {
    // A failure closes both, which the driver reports as a lost connection.
    tokio::spawn(async move { tokio::io::copy_bidirectional(&mut driver, &mut server).await });
}

#[cfg(unix)]
mod platform {
    use std::fs::Permissions;
    use std::io;
    use std::os::unix::fs::PermissionsExt;
    use std::path::Path;

    use tempfile::TempDir;
    use tokio::net::{UnixListener, UnixStream};

    use super::Stream;

    /// A Unix socket for one connection, in a temporary folder that no other user can enter.
    #[derive(Debug)]
    pub struct Relay {
        listener: UnixListener,
        folder: TempDir,
    }

    impl Relay {
        /// Listens on a socket with this file name.
        pub fn new(name: &str) -> io::Result<Self> {
            let explain = |error: io::Error| {
                let message = format!("TLS with these certificates needs a socket in TMPDIR, which failed: {error}");
                io::Error::new(io::ErrorKind::InvalidData, message)
            };
            let private = Permissions::from_mode(0o700);
            let folder = tempfile::Builder::new().prefix("lakecull").permissions(private).tempdir().map_err(explain)?;
            Ok(Self { listener: UnixListener::bind(folder.path().join(name)).map_err(explain)?, folder })
        }

        /// The folder that holds the socket.
        pub fn folder(&self) -> &Path {
            self.folder.path()
        }

        /// Waits for the driver, and then removes the socket.
        pub async fn accept(self) -> io::Result<Box<dyn Stream>> {
            Ok(Box::new(self.listener.accept().await?.0))
        }
    }

    /// Connects to a server's own Unix socket.
    pub async fn connect_socket(path: &Path) -> io::Result<Box<dyn Stream>> {
        Ok(Box::new(UnixStream::connect(path).await?))
    }
}

/// A loopback port cannot stand in for the socket, because any local user could connect to it.
#[cfg(not(unix))]
#[expect(missing_docs, reason = "the items are those of Unix")]
mod platform {
    use std::io;
    use std::path::Path;

    use super::Stream;

    #[derive(Debug)]
    pub enum Relay {}

    impl Relay {
        pub fn new(_: &str) -> io::Result<Self> {
            Err(io::Error::new(io::ErrorKind::InvalidData, "TLS with these certificates needs Unix sockets"))
        }

        pub fn folder(&self) -> &Path {
            match *self {}
        }

        pub async fn accept(self) -> io::Result<Box<dyn Stream>> {
            match self {}
        }
    }

    pub async fn connect_socket(_: &Path) -> io::Result<Box<dyn Stream>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
