use std::fmt;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::{Call, Probe};

/// The local disk, as an object store whose calls pass a probe.
#[derive(Clone, Debug)]
pub(crate) struct WatchedStore {
    disk: LocalFileSystem,
    probe: Probe,
}

impl WatchedStore {
    pub(crate) fn new(probe: Probe) -> Self {
        Self { disk: LocalFileSystem::new(), probe }
    }

    async fn watch<T>(
        &self,
        call: fn(String) -> Call,
        path: &Path,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let fault = Error::Generic { store: "watched", source: "an injected fault".into() };
        self.probe.intercept(call(format!("/{path}")), work, fault).await
    }
}

#[async_trait]
impl ObjectStore for WatchedStore {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.watch(Call::Write, path, self.disk.put_opts(path, payload, options)).await
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.watch(Call::Write, path, self.disk.put_multipart_opts(path, options)).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.watch(Call::Read, path, self.disk.get_opts(path, options)).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let remove = move |path: Result<Path>| {
            let store = store.clone();
            async move {
                let path = path?;
                store.watch(Call::Remove, &path, store.disk.delete(&path)).await.map(|()| path)
            }
        };
        paths.then(remove).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (store, folder) = (self.clone(), prefix.cloned().unwrap_or_default());
        let listing = async move {
            let whole = async { Ok(store.disk.list(Some(&folder)).collect::<Vec<_>>().await) };
            match store.watch(Call::List, &folder, whole).await {
                Ok(objects) => objects,
                Err(fault) => {
                    let mut objects: Vec<_> = store.disk.list(Some(&folder)).collect().await;
                    objects.truncate(objects.len() / 2);
                    objects.push(Err(fault));
                    objects
                }
            }
        };
        stream::once(listing).flat_map(stream::iter).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.disk.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.watch(Call::Write, to, self.disk.copy_opts(from, to, options)).await
    }
}

impl fmt::Display for WatchedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the watched disk")
    }
}
