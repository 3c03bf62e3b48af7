//! An input of files, before and after they have been listed.

use std::path::PathBuf;

use lakecull_core::Result;
use lakecull_storage::Storage;

use crate::ReadOptions;
use crate::listing::Listing;
use crate::remote::Remote;
use crate::source::{Source, off_runtime};

#[derive(Debug)]
pub(crate) enum Files {
    /// With the storage that serves URLs, if another than the environment's.
    Named(Vec<PathBuf>, Option<Storage>),
    Listed(Listing),
}

impl Files {
    pub(crate) async fn listing(&self) -> Result<Listing> {
        match self {
            Self::Listed(listing) => Ok(listing.clone()),
            Self::Named(paths, storage) => {
                let (paths, remote) = (paths.clone(), Remote::new(storage.clone().unwrap_or_default()));
                off_runtime(move || Listing::of(&paths, &remote)).await
            }
        }
    }

    /// Lets `look` read the files, in a way that leaves them to be read again.
    pub(crate) async fn look_ahead<T: Send + 'static>(
        &mut self,
        options: &ReadOptions,
        look: fn(&[Source], &ReadOptions) -> Result<T>,
    ) -> Result<T> {
        options.validate()?;
        let mut listing = self.listing().await?;
        let listing = off_runtime(move || {
            listing.sources.iter_mut().try_for_each(Source::make_repeatable)?;
            Ok(listing)
        })
        .await?;
        let (sources, options) = (listing.sources.clone(), options.clone());
        *self = Self::Listed(listing);
        off_runtime(move || look(&sources, &options)).await
    }
}
