//! The benchmark's mock in a process of its own, so that its time is not counted. It listens on two ports of loopback:
//! for plain HTTP/1.1, and for HTTP/2 over TLS with a certificate that it has just made.

use std::{
    io::{BufRead, BufReader},
    net::Ipv4Addr,
    process::{Child, Command, Stdio},
    sync::Arc,
};

use hames::BoxError;
use hyper::{
    Request, Response,
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use crate::service::{self, Body};

/// What makes this program the mock.
pub(crate) const ARGUMENT: &str = "be-the-mock";
/// The least that RFC 9113 recommends, and a common setting.
const STREAMS: u32 = 100;

/// What the mock prints once it listens.
#[derive(Serialize, Deserialize)]
pub(crate) struct Address {
    pub(crate) plain: String,
    pub(crate) tls: String,
    pub(crate) certificate: Vec<u8>,
}

/// The process, which ends when this is dropped.
pub(crate) struct Mock {
    process: Child,
    pub(crate) address: Address,
}

impl Mock {
    pub(crate) fn start() -> Result<Self, BoxError> {
        let mut command = Command::new(std::env::current_exe()?);
        let mut process =
            command.arg(ARGUMENT).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let line = BufReader::new(process.stdout.take().ok_or("no pipe")?).lines().next();
        Ok(Self { process, address: serde_json::from_str(&line.ok_or("the mock failed")??)? })
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        // Waiting closes its input.
        _ = self.process.wait();
    }
}

pub(crate) async fn serve() -> Result<(), BoxError> {
    // rcgen's default is P-384, which takes many times as long to verify as the usual P-256.
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let made =
        rcgen::CertificateParams::new([Ipv4Addr::LOCALHOST.to_string()])?.self_signed(&key)?;
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    #[allow(deprecated, reason = "the provider that Hames uses")]
    let provider = rustls::crypto::ring::default_provider();
    let mut config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![made.der().clone()], key.into())?;
    config.alpn_protocols = vec![b"h2".into()];
    let (acceptor, plain, tls) =
        (TlsAcceptor::from(Arc::new(config)), service::listen()?, service::listen()?);
    let address = Address {
        plain: format!("http://{}", plain.local_addr()?),
        tls: format!("https://{}", tls.local_addr()?),
        certificate: made.der().to_vec(),
    };
    println!("{}", serde_json::to_string(&address)?);
    service::exit_with_input();
    loop {
        tokio::select! {
            accepted = plain.accept() => tokio::spawn(serve_plain(accepted?.0)),
            accepted = tls.accept() => tokio::spawn(serve_tls(accepted?.0, acceptor.clone())),
        };
    }
}

async fn serve_plain(socket: TcpStream) -> Result<(), BoxError> {
    socket.set_nodelay(true)?;
    let mut server = http1::Builder::new();
    Ok(server.writev(false).serve_connection(TokioIo::new(socket), service_fn(answer)).await?)
}

/// A client that has not negotiated HTTP/2 gets no reply.
async fn serve_tls(socket: TcpStream, acceptor: TlsAcceptor) -> Result<(), BoxError> {
    socket.set_nodelay(true)?;
    let socket = acceptor.accept(socket).await?;
    if socket.get_ref().1.alpn_protocol() != Some(b"h2") {
        return Err("HTTP/2 was not negotiated".into());
    }
    let mut server = http2::Builder::new(TokioExecutor::new());
    server.max_concurrent_streams(STREAMS);
    Ok(server.serve_connection(TokioIo::new(socket), service_fn(answer)).await?)
}

/// A request to Bedrock that is not signed gets no reply.
async fn answer(request: Request<Incoming>) -> Result<Response<Body>, BoxError> {
    let authorization = request.headers().get("authorization");
    let is_signed = authorization.is_some_and(|it| it.as_bytes().starts_with(b"AWS4-HMAC-SHA256"));
    if request.uri().path().ends_with("/converse-stream") && !is_signed {
        return Err("the request is not signed".into());
    }
    service::serve(request).await
}
