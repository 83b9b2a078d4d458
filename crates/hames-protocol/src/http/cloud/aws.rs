//! Bedrock's address, and requests signed with SigV4.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider, error::CredentialsError},
};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use futures_util::future::BoxFuture;
use reqwest::Url;
use tokio::sync::Mutex;

use super::{Authorizer, missing};
use crate::{
    error::{Error, ErrorKind},
    http::{ConfigError, HookError, HttpRequest, ModelBuilder, client::failed},
    vendor::Vendor,
};

const REGION_VARS: &[&str] = &["AWS_REGION", "AWS_DEFAULT_REGION"];
/// Credentials are renewed this long before they expire.
const MARGIN: Duration = Duration::from_secs(60);
/// Credentials with no expiry are asked for again this often, as AWS's SDKs do, since a file of keys can change.
const LIFETIME: Duration = Duration::from_mins(15);

impl ModelBuilder {
    /// Signs `bedrock`'s requests with these credentials. A provider is asked again shortly before they expire.
    pub fn aws_credentials(mut self, provider: impl ProvideCredentials + 'static) -> Self {
        self.cloud.aws = Some(SharedCredentialsProvider::new(provider));
        self
    }

    pub(super) fn locate_bedrock(
        &mut self,
        vendor: &mut Vendor,
        model: &str,
    ) -> Result<Option<Arc<dyn Authorizer>>, ConfigError> {
        let in_arn = model
            .strip_prefix("arn:")
            .and_then(|rest| rest.split(':').nth(2))
            .filter(|it| !it.is_empty());
        let region = self.place("region", self.cloud.region.as_deref().or(in_arn), REGION_VARS)?;
        if self.cloud.aws.is_some() {
            vendor.key_vars.clear();
        }
        let source = if self.key(vendor).is_some() { None } else { self.aws_source() };
        let has_url = self.base_url.is_some() || self.first_var(&vendor.base_url_vars).is_some();
        let region = match region {
            Some(region) => region,
            None if has_url && source.is_none() => return Ok(None),
            None => return Err(missing(vendor, "region", REGION_VARS)),
        };
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        vendor.base_url = Some(format!("https://bedrock-runtime.{region}.{domain}"));
        vendor.needs_key = source.is_none();
        Ok(source.map(|source| Arc::new(Signer { region, source, cached: Mutex::default() }) as _))
    }

    fn aws_source(&self) -> Option<Source> {
        let var = |name| self.first_var([name]);
        let from_vars =
            var("AWS_ACCESS_KEY_ID").zip(var("AWS_SECRET_ACCESS_KEY")).map(|(id, secret)| {
                SharedCredentialsProvider::new(Credentials::new(
                    id,
                    secret,
                    var("AWS_SESSION_TOKEN"),
                    None,
                    "environment",
                ))
            });
        let given = self.cloud.aws.clone().or(from_vars).map(Source::Given);
        #[cfg(feature = "aws-config")]
        let given = given.or_else(|| (!self.cloud.no_chain).then(|| Source::Chain(Box::default())));
        given
    }
}

enum Source {
    Given(SharedCredentialsProvider),
    /// AWS's default chain, which is set up at the first request.
    #[cfg(feature = "aws-config")]
    Chain(
        Box<
            tokio::sync::OnceCell<
                aws_config::default_provider::credentials::DefaultCredentialsChain,
            >,
        >,
    ),
}

struct Signer {
    region: String,
    source: Source,
    /// With the time to renew them. The lock makes concurrent requests share one renewal.
    cached: Mutex<Option<(Credentials, SystemTime)>>,
}

impl Signer {
    async fn credentials(&self) -> Result<Credentials, CredentialsError> {
        let mut cached = self.cached.lock().await;
        if let Some((credentials, _)) =
            cached.as_ref().filter(|(_, renew)| SystemTime::now() < *renew)
        {
            return Ok(credentials.clone());
        }
        let fresh = match &self.source {
            Source::Given(provider) => provider.provide_credentials().await?,
            #[cfg(feature = "aws-config")]
            Source::Chain(chain) => {
                chain
                    .get_or_init(|| default_chain(&self.region))
                    .await
                    .provide_credentials()
                    .await?
            }
        };
        let expiry = fresh.expiry().unwrap_or_else(|| SystemTime::now() + LIFETIME);
        *cached = Some((fresh.clone(), expiry.checked_sub(MARGIN).unwrap_or(expiry)));
        Ok(fresh)
    }

    fn sign(
        &self,
        credentials: Credentials,
        url: &Url,
        request: &HttpRequest,
    ) -> Result<Vec<(&'static str, String)>, HookError> {
        let identity = credentials.into();
        let params =
            SigningParams::builder().identity(&identity).region(&self.region).name("bedrock");
        let params = params.time(SystemTime::now()).settings(SigningSettings::default()).build()?;
        // The signer traces what it signs, so private headers stay unsigned unless AWS requires otherwise.
        let signed = request
            .headers
            .iter()
            .filter(|(name, value)| !value.is_sensitive() || name.as_str().starts_with("x-amz"));
        let signed = signed.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let signable =
            SignableRequest::new("POST", url.as_str(), signed, SignableBody::Bytes(&request.body))?;
        let (headers, _) = sign(signable, &params.into())?.into_parts().0.into_parts();
        Ok(headers.iter().map(|header| (header.name(), header.value().to_owned())).collect())
    }
}

impl Authorizer for Signer {
    fn headers<'a>(
        &'a self,
        url: &'a Url,
        request: &'a HttpRequest,
    ) -> BoxFuture<'a, Result<Vec<(&'static str, String)>, Error>> {
        Box::pin(async move {
            let credentials = self.credentials().await.map_err(|error| {
                let timed_out = matches!(error, CredentialsError::ProviderTimedOut(_));
                failed(
                    if timed_out { ErrorKind::Transport } else { ErrorKind::Auth },
                    "cannot get AWS credentials",
                    error,
                )
            })?;
            self.sign(credentials, url, request).map_err(|error| {
                Error::new(ErrorKind::Auth, format!("cannot sign the request: {error}"))
                    .with_source(error)
            })
        })
    }
}

#[cfg(feature = "aws-config")]
async fn default_chain(
    region: &str,
) -> aws_config::default_provider::credentials::DefaultCredentialsChain {
    use aws_config::{
        Region, default_provider::credentials::DefaultCredentialsChain,
        provider_config::ProviderConfig,
    };
    use aws_smithy_http_client::{
        Builder,
        tls::{Provider, rustls_provider::CryptoMode},
    };

    // AWS's default client would bring a second TLS library, which needs a C compiler.
    let client = Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring)).build_https();
    let region = Region::new(region.to_owned());
    let config =
        ProviderConfig::without_region().with_http_client(client).with_region(Some(region.clone()));
    DefaultCredentialsChain::builder().configure(config).region(region).build().await
}
