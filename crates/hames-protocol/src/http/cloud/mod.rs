//! Vendors whose address depends on a region, and whose credentials expire.

#[cfg(feature = "bedrock")]
mod aws;
#[cfg(feature = "vertex")]
mod google;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use reqwest::{
    Url,
    header::{AUTHORIZATION, HeaderName, HeaderValue},
};

use super::{ConfigError, HttpRequest, ModelBuilder};
use crate::{
    error::{Error, ErrorKind},
    vendor::{Cloud, Vendor},
};

/// What a [`ModelBuilder`] was told about a cloud.
#[derive(Default)]
pub(super) struct CloudSettings {
    /// Whether to leave the cloud's own search for credentials alone.
    pub(super) no_chain: bool,
    #[cfg(any(feature = "bedrock", feature = "vertex"))]
    region: Option<String>,
    #[cfg(feature = "bedrock")]
    aws: Option<aws_credential_types::provider::SharedCredentialsProvider>,
    #[cfg(feature = "vertex")]
    project: Option<String>,
    #[cfg(feature = "vertex")]
    google: Option<Arc<dyn gcp_auth::TokenProvider>>,
}

/// Gives each attempt fresh credentials.
pub(super) trait Authorizer: Send + Sync {
    /// The headers that authorize `request`. `url` is the model's own, whatever a hook has made of the request's.
    fn headers<'a>(
        &'a self,
        url: &'a Url,
        request: &'a HttpRequest,
    ) -> BoxFuture<'a, Result<Vec<(&'static str, String)>, Error>>;
}

/// Adds the authorizer's headers, unless a hook or the builder has authorized the request.
pub(super) async fn authorize(
    authorizer: &dyn Authorizer,
    url: &Url,
    request: &mut HttpRequest,
) -> Result<(), Error> {
    if request.headers.contains_key(AUTHORIZATION) {
        return Ok(());
    }
    for (name, value) in authorizer.headers(url, request).await? {
        let illegal = |_| {
            Error::new(
                ErrorKind::Auth,
                format!("the credential for `{name}` has a character that HTTP does not allow"),
            )
        };
        let mut value = HeaderValue::try_from(value).map_err(illegal)?;
        value.set_sensitive(true);
        request.headers.insert(HeaderName::from_static(name), value);
    }
    Ok(())
}

impl ModelBuilder {
    /// Whether `bedrock` and `vertex`, when given no credentials, may search the machine for some as their cloud's
    /// SDKs do, which includes asking a metadata server. On by default; [`env`](Self::env) turns it off.
    pub fn credential_chain(mut self, allowed: bool) -> Self {
        self.cloud.no_chain = !allowed;
        self
    }

    /// The AWS region for `bedrock`, or the location for `vertex`.
    #[cfg(any(feature = "bedrock", feature = "vertex"))]
    pub fn region(mut self, region: impl Into<String>) -> Self {
        self.cloud.region = Some(region.into());
        self
    }

    /// For a cloud vendor, fills in the address and finds the source of credentials.
    #[cfg_attr(not(any(feature = "bedrock", feature = "vertex")), expect(unused_variables))]
    pub(super) fn locate(
        &mut self,
        vendor: &mut Vendor,
        model: &str,
    ) -> Result<Option<Arc<dyn Authorizer>>, ConfigError> {
        match vendor.cloud {
            None => Ok(None),
            #[cfg(feature = "bedrock")]
            Some(Cloud::Bedrock) => self.locate_bedrock(vendor, model),
            #[cfg(feature = "vertex")]
            Some(Cloud::Vertex) => self.locate_vertex(vendor, model),
            #[cfg(not(feature = "bedrock"))]
            Some(Cloud::Bedrock) => Err(ConfigError::MissingFeature { feature: "bedrock" }),
            #[cfg(not(feature = "vertex"))]
            Some(Cloud::Vertex) => Err(ConfigError::MissingFeature { feature: "vertex" }),
        }
    }

    /// A region or a project, which becomes part of a host name or a path: `given`, or else the first of `variables`.
    #[cfg(any(feature = "bedrock", feature = "vertex"))]
    fn place(
        &self,
        setting: &'static str,
        given: Option<&str>,
        variables: &[&str],
    ) -> Result<Option<String>, ConfigError> {
        let value = given.map(str::to_owned).or_else(|| self.first_var(variables));
        // An old project's id may have a domain before it, as in `example.com:project`.
        let marks = if setting == "project" { "-.:" } else { "-" };
        let is_legal = |it: &str| {
            !it.is_empty() && it.chars().all(|it| it.is_ascii_alphanumeric() || marks.contains(it))
        };
        match value {
            Some(value) if !is_legal(&value) => Err(ConfigError::Place { setting, value }),
            value => Ok(value),
        }
    }
}

/// The error for a region or a project that [`ModelBuilder::place`] did not find.
#[cfg(any(feature = "bedrock", feature = "vertex"))]
fn missing(
    vendor: &Vendor,
    setting: &'static str,
    variables: &'static [&'static str],
) -> ConfigError {
    ConfigError::MissingPlace { vendor: vendor.name.clone(), setting, variables }
}

/// The variables that could stand in for a missing key.
pub(super) fn other_credentials(vendor: &Vendor) -> Vec<String> {
    let names: &[&str] = match vendor.cloud {
        Some(Cloud::Bedrock) => &["AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"],
        Some(Cloud::Vertex) => &["GOOGLE_APPLICATION_CREDENTIALS", "VERTEX_ACCESS_TOKEN"],
        None => &[],
    };
    names.iter().map(|name| (*name).to_owned()).collect()
}
