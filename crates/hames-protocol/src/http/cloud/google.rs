//! Vertex's address, and its OAuth tokens.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use gcp_auth::{CustomServiceAccount, TokenProvider};
use reqwest::Url;
use tokio::sync::OnceCell;

use super::{Authorizer, missing};
use crate::{
    dialect::Dialect,
    error::{Error, ErrorKind},
    http::{ConfigError, HttpRequest, ModelBuilder, client::failed},
    vendor::Vendor,
};

const PROJECT_VARS: &[&str] = &["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"];
const LOCATION_VARS: &[&str] = &["GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"];
const KEY_FILE_VAR: &str = "GOOGLE_APPLICATION_CREDENTIALS";
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

impl ModelBuilder {
    /// The Google Cloud project for `vertex`.
    pub fn project(mut self, project: impl Into<String>) -> Self {
        self.cloud.project = Some(project.into());
        self
    }

    /// Takes `vertex`'s tokens from `provider`, which is asked before each attempt.
    pub fn google_credentials(mut self, provider: Arc<dyn TokenProvider>) -> Self {
        self.cloud.google = Some(provider);
        self
    }

    pub(super) fn locate_vertex(
        &mut self,
        vendor: &mut Vendor,
        model: &str,
    ) -> Result<Option<Arc<dyn Authorizer>>, ConfigError> {
        if model.starts_with("claude") {
            vendor.dialects.sort_by_key(|dialect| *dialect != Dialect::Anthropic);
        }
        let dialect = self.choose_dialect(vendor, None)?;
        // The versions are those that each maker's SDK uses. Gemini's `v1` would refuse the ids of calls.
        let (publisher, version) = match dialect {
            Dialect::Anthropic => ("anthropic", "v1"),
            _ => ("google", "v1beta1"),
        };
        // Claude takes no API key, so one that was set for Gemini is not in its way.
        if self.cloud.google.is_some() || dialect == Dialect::Anthropic {
            vendor.key_vars.clear();
        }
        if self.cloud.google.is_some() {
            vendor.token_var = None;
        }
        let has_key = self.key(vendor).is_some();
        let needs_tokens = !has_key && self.first_var(&vendor.token_var).is_none();
        let account = if needs_tokens && self.cloud.google.is_none() {
            self.service_account()?
        } else {
            None
        };

        let project = self.place("project", self.cloud.project.as_deref(), PROJECT_VARS)?;
        let project = project.or_else(|| Some(account.as_ref()?.project_id()?.to_owned()));
        let location = self.place("region", self.cloud.region.as_deref(), LOCATION_VARS)?;
        let location = location.as_deref().unwrap_or("global");
        let parent = match project {
            Some(project) => format!("/projects/{project}/locations/{location}"),
            // An API key belongs to a project.
            None if has_key => String::new(),
            None => return Err(missing(vendor, "project", PROJECT_VARS)),
        };
        let root = self
            .base_url
            .take()
            .or_else(|| self.first_var(&vendor.base_url_vars))
            .unwrap_or_else(|| host(location));
        let root = root.trim_end_matches('/').trim_end_matches("/v1").trim_end_matches("/v1beta1");
        let path = format!("/{version}{parent}/publishers/{publisher}");
        // The segments of a vendor's own URL are not redacted from errors.
        (self.base_url, vendor.base_url) =
            (Some(format!("{root}{path}")), Some(host(location) + &path));

        let given = self.cloud.google.take().or(account.map(|it| Arc::new(it) as _));
        let has_tokens = needs_tokens && (given.is_some() || !self.cloud.no_chain);
        vendor.needs_key = !has_tokens;
        Ok(has_tokens.then(|| Arc::new(Tokens(OnceCell::new_with(given))) as _))
    }

    fn service_account(&self) -> Result<Option<CustomServiceAccount>, ConfigError> {
        let account =
            self.first_var([KEY_FILE_VAR]).map(CustomServiceAccount::from_file).transpose();
        account.map_err(|error| ConfigError::KeyFile {
            variable: KEY_FILE_VAR,
            reason: error.to_string(),
        })
    }
}

fn host(location: &str) -> String {
    match location {
        "global" => "https://aiplatform.googleapis.com".into(),
        "us" | "eu" => format!("https://aiplatform.{location}.rep.googleapis.com"),
        region => format!("https://{region}-aiplatform.googleapis.com"),
    }
}

/// Empty until Google's default chain has found a provider. Providers keep and renew their own tokens.
struct Tokens(OnceCell<Arc<dyn TokenProvider>>);

impl Authorizer for Tokens {
    fn headers<'a>(
        &'a self,
        _: &'a Url,
        _: &'a HttpRequest,
    ) -> BoxFuture<'a, Result<Vec<(&'static str, String)>, Error>> {
        Box::pin(async {
            let token =
                async { self.0.get_or_try_init(gcp_auth::provider).await?.token(&[SCOPE]).await };
            let token = token.await.map_err(|error| {
                let may_pass =
                    matches!(error, gcp_auth::Error::Http(..) | gcp_auth::Error::Other(..));
                failed(
                    if may_pass { ErrorKind::Transport } else { ErrorKind::Auth },
                    "cannot get a Google token",
                    error,
                )
            })?;
            Ok(vec![("authorization", format!("Bearer {}", token.as_str()))])
        })
    }
}
