use std::{fs, io, time::Duration};

use tokio::signal::unix::{SignalKind, signal};

/// A turn that waits at a question cannot end.
const GRACE: Duration = Duration::from_secs(3);

/// On `SIGTERM` or `SIGHUP`, runs `close` and exits, so that undo knows what a command had changed.
pub(crate) fn close_when_terminated(close: impl Future + Send + 'static) -> io::Result<()> {
    let other =
        if heeds_hangup() == Some(true) { SignalKind::hangup } else { SignalKind::terminate };
    let (mut terminate, mut other) = (signal(SignalKind::terminate())?, signal(other())?);
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = other.recv() => {} }
        _ = tokio::time::timeout(GRACE, close).await;
        std::process::exit(143)
    });
    Ok(())
}

/// `nohup` has a program ignore `SIGHUP`, which is the first bit of the mask.
fn heeds_hangup() -> Option<bool> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    Some(u64::from_str_radix(ignored.trim(), 16).ok()? & 1 == 0)
}
