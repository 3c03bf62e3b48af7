//! Stands in for `aws` in a build without the `s3` feature.

use std::convert::Infallible;

use lakecull_core::{Error, Result};

use crate::Request;
use crate::cloud::Options;

#[derive(Default)]
pub(crate) struct Logins;

/// The user's AWS identity, which needs the `s3` feature.
pub struct AwsAccount(Infallible);

#[expect(missing_docs, reason = "no value exists to call these on")]
impl AwsAccount {
    pub(crate) fn new(_: &Options, _: &Logins) -> Result<Self> {
        Err(Error::unsupported("signing requests for AWS needs a build of lakecull with the `s3` feature"))
    }

    pub fn region(&self) -> Option<&str> {
        match self.0 {}
    }

    pub fn endpoint(&self, _: &str) -> Option<String> {
        match self.0 {}
    }

    pub async fn sign(&self, _: &mut Request, _: &str, _: &str) -> Result<()> {
        match self.0 {}
    }
}
