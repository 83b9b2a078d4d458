//! Downloads from Hugging Face, through the cache that its other clients use.

use std::{env, path::PathBuf, sync::Arc, thread, time::Duration};

use hf_hub::{
    HFClient,
    progress::{DownloadEvent, ProgressEvent, ProgressHandler},
};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::sync::Notify;

use crate::error::{BoxError, LoadError};

const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// Where downloads come from and where they are kept.
#[derive(Clone)]
pub(crate) struct Hub {
    pub(crate) endpoint: Option<String>,
    pub(crate) cache: PathBuf,
    pub(crate) idle_timeout: Duration,
    pub(crate) offline: bool,
}

impl Hub {
    /// `hf-hub` reads the endpoint and the token itself, but not these two variables of the Python client.
    pub(crate) fn from_env() -> Self {
        let var = |name| env::var(name).unwrap_or_default().trim().to_ascii_lowercase();
        Self {
            endpoint: None,
            cache: hf_hub::resolve_cache_dir(),
            idle_timeout: var("HF_HUB_DOWNLOAD_TIMEOUT")
                .parse()
                .map_or(IDLE_TIMEOUT, Duration::from_secs),
            offline: matches!(&*var("HF_HUB_OFFLINE"), "1" | "on" | "true" | "yes"),
        }
    }

    /// The path of `file` in the cache. The network is used only if it is not there yet.
    pub(crate) fn fetch(&self, model: &str, file: &'static str) -> Result<PathBuf, LoadError> {
        // On a thread of its own, because the caller's may belong to a runtime already.
        let fetch = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let path = runtime.block_on(self.find_or_download(model, file));
            runtime.shutdown_background();
            path
        };
        let path = thread::scope(|scope| scope.spawn(fetch).join());
        path.unwrap_or_else(|_| Err("the download panicked".into())).map_err(|source| {
            LoadError::Download { model: model.into(), file, cache: self.cache.clone(), source }
        })
    }

    async fn find_or_download(&self, model: &str, file: &str) -> Result<PathBuf, BoxError> {
        let mut client = HFClient::builder().cache_dir(&self.cache);
        if let Some(endpoint) = &self.endpoint {
            client = client.endpoint(endpoint);
        }
        let (owner, name) = hf_hub::split_id(model);
        let repository = client.build()?.model(owner, name);
        let download = || repository.download_file().filename(file);
        if let Ok(path) = download().local_files_only(true).send().await {
            return Ok(path);
        }
        if self.offline {
            return Err("it is not in the cache, and HF_HUB_OFFLINE is set".into());
        }

        let style = "{msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes} ({eta})";
        let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(style)?);
        let progress =
            Arc::new(Progress { bar: bar.with_message(file.to_owned()), moved: Notify::new() });
        let stalled = async {
            while tokio::time::timeout(self.idle_timeout, progress.moved.notified()).await.is_ok() {
            }
        };
        tokio::select! {
            path = download().progress(progress.clone()).send() => Ok(path?),
            () = stalled => Err(format!("nothing arrived for {:?}", self.idle_timeout).into()),
        }
    }
}

/// Draws a bar on a terminal, which is cleared when it is dropped.
struct Progress {
    bar: ProgressBar,
    moved: Notify,
}

impl ProgressHandler for Progress {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        let position = match event {
            DownloadEvent::Start { total_bytes, .. } => return self.bar.set_length(*total_bytes),
            DownloadEvent::Progress { files } => files.iter().map(|it| it.bytes_completed).sum(),
            DownloadEvent::AggregateProgress { bytes_completed, .. } => *bytes_completed,
            DownloadEvent::Complete => return,
        };
        if position > self.bar.position() {
            self.bar.set_position(position);
            self.moved.notify_one();
        }
    }
}
