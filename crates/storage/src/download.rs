//! Reads a whole object that is not ours, and so may be replaced at any time.

use std::sync::Arc;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use lakecull_core::{Error, Result};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStoreExt};

use crate::Storage;
use crate::remote::Store;
use crate::routes::Target;

/// Each request has the whole timeout to itself, however slowly the caller reads.
const BLOCK: u64 = 8 << 20;
const BLOCKS_AT_ONCE: usize = 4;

type Blocks = BoxStream<'static, Result<Bytes>>;

impl Storage {
    /// A file from start to end, in blocks. If an object is replaced meanwhile, the stream ends in an error.
    pub fn download(&self, location: &str) -> Blocks {
        stream::once(self.clone().start_download(location.into())).try_flatten().boxed()
    }

    async fn start_download(self, location: Arc<str>) -> Result<Blocks> {
        let Target::Remote(store, path) = self.target(&location)? else {
            return Ok(stream::iter([self.read(&location).await]).boxed());
        };
        let opened = self.request(&store, "read", &location, store.client.get(&path)).await?;
        let (size, tag) = (opened.meta.size, opened.meta.e_tag.clone());
        if size <= BLOCK {
            let bytes = opened.bytes().await.map_err(|error| store.failure("read", &location, &error))?;
            self.meter.read(bytes.len());
            return Ok(stream::iter([Ok(bytes)]).boxed());
        }
        let blocks = (0..size.div_ceil(BLOCK)).map(move |block| {
            let range = block * BLOCK..size.min((block + 1) * BLOCK);
            let options = GetOptions { if_match: tag.clone(), range: Some(range.into()), ..GetOptions::default() };
            self.clone().read_block(Arc::clone(&store), path.clone(), Arc::clone(&location), options)
        });
        // A task of its own lets a request finish while the caller is busy with earlier blocks.
        let blocks = blocks.map(|block| async move { crate::joined(tokio::spawn(block).await)? });
        Ok(stream::iter(blocks).buffered(BLOCKS_AT_ONCE).boxed())
    }

    async fn read_block(self, store: Arc<Store>, path: Path, location: Arc<str>, options: GetOptions) -> Result<Bytes> {
        let read = async {
            match store.client.get_opts(&path, options).await {
                Err(object_store::Error::Precondition { .. }) => Ok(None),
                opened => opened?.bytes().await.map(Some),
            }
        };
        let bytes = self.request(&store, "read", &location, read).await?;
        let bytes =
            bytes.ok_or_else(|| Error::unavailable(format!("{location} changed while it was read; try again")))?;
        self.meter.read(bytes.len());
        Ok(bytes)
    }
}
