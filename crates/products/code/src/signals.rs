use std::{io, io::IsTerminal, time::Duration};

use tokio::signal::unix::{SignalKind, signal};

/// A turn that waits at a question cannot end.
const GRACE: Duration = Duration::from_secs(3);

/// On `SIGTERM`, or when the terminal closes, runs `close` and exits, so that undo knows what a command had changed.
pub(crate) fn close_when_terminated(close: impl Future + Send + 'static) -> io::Result<()> {
    // With no terminal, this may be under `nohup`.
    let other = if io::stdin().is_terminal() { SignalKind::hangup } else { SignalKind::terminate };
    let (mut terminate, mut other) = (signal(SignalKind::terminate())?, signal(other())?);
    tokio::spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = other.recv() => {} }
        _ = tokio::time::timeout(GRACE, close).await;
        std::process::exit(143)
    });
    Ok(())
}
