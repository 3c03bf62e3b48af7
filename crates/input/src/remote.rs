//! Object storage for the reading thread, which blocks while the caller's runtime makes the requests.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use futures::StreamExt;
use lakecull_core::{Error, ErrorKind, Result};
use lakecull_storage::Storage;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

#[derive(Clone, Debug)]
pub(crate) struct Remote {
    storage: Storage,
    runtime: Option<Handle>,
}

impl Remote {
    /// To be called on the runtime.
    pub(crate) fn new(storage: Storage) -> Self {
        Self { storage, runtime: Handle::try_current().ok() }
    }

    pub(crate) fn size(&self, url: &str) -> Result<u64> {
        let (storage, url) = (self.storage.clone(), url.to_owned());
        self.wait_for(async move { storage.size(&url).await })
    }

    /// The URL and size of every object below a folder.
    pub(crate) fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        let (storage, folder) = (self.storage.clone(), folder.to_owned());
        self.wait_for(async move { storage.list(&folder).await })
    }

    pub(crate) fn open(&self, url: &str) -> Result<impl Read + use<>> {
        let (sender, blocks) = mpsc::channel(1);
        let mut download = self.storage.download(url);
        self.runtime()?.spawn(async move {
            while let Some(block) = download.next().await {
                if sender.send(block.map(Some)).await.is_err() {
                    return;
                }
            }
            drop(sender.send(Ok(None)).await);
        });
        Ok(Download { blocks, block: Some(Bytes::new()) })
    }

    fn wait_for<T: Send + 'static>(&self, request: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        let (sender, reply) = oneshot::channel();
        self.runtime()?.spawn(async move { drop(sender.send(request.await)) });
        reply.blocking_recv().map_err(|_| shutting_down())?
    }

    fn runtime(&self) -> Result<&Handle> {
        self.runtime.as_ref().ok_or_else(|| Error::invalid("reading from object storage needs a Tokio runtime"))
    }
}

struct Download {
    /// The end is sent as none, so that a task that died does not pass for the end of the object.
    blocks: mpsc::Receiver<Result<Option<Bytes>>>,
    block: Option<Bytes>,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(block) = &mut self.block {
            if !block.is_empty() {
                return block.reader().read(buffer);
            }
            let next = self.blocks.blocking_recv().unwrap_or_else(|| Err(shutting_down()));
            self.block = next.map_err(io::Error::other)?;
        }
        Ok(0)
    }
}

fn shutting_down() -> Error {
    Error::new(ErrorKind::Cancelled, "the runtime is shutting down")
}
