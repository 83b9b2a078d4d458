//! The host's end of the socket to a launcher.

use std::{
    io::{self, Write},
    net::Shutdown,
    os::{fd::OwnedFd, unix::net::UnixStream as StdUnixStream},
    sync::Arc,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::UnixStream,
    sync::mpsc,
};

use crate::{
    plan::{Listing, RENEW, Report},
    workspace::Shared,
};

/// Dropping it ends the process.
pub(crate) struct Control {
    socket: StdUnixStream,
    reports: mpsc::Receiver<io::Result<Report>>,
}

impl Control {
    /// Also returns the launcher's end. A task answers the launcher, whether or not the process is being read.
    pub(crate) fn open(workspaces: Vec<Arc<Shared>>) -> io::Result<(Self, OwnedFd)> {
        let (socket, remote) = socket_pair()?;
        // Only a start and an end are read. Whatever follows is a crashed launcher's text.
        let (sender, reports) = mpsc::channel(2);
        let mut stream = BufReader::new(UnixStream::from_std(socket.try_clone()?)?);
        let running: Vec<_> = workspaces.iter().map(|it| it.running.clone()).collect();
        tokio::spawn(async move {
            let mut line = String::new();
            while stream.read_line(&mut line).await.is_ok_and(|length| length > 0) {
                let report = serde_json::from_str(&line).map_err(|_| io::Error::other(line.trim()));
                match report {
                    Ok(Report::List) => _ = stream.write_all(&list(workspaces.clone()).await).await,
                    report => _ = sender.try_send(report),
                }
                line.clear();
            }
            _ = stream.shutdown().await;
            drop(running);
        });
        Ok((Self { socket, reports }, remote))
    }

    pub(crate) async fn report(&mut self) -> io::Result<Report> {
        let report = self.reports.recv().await;
        report.unwrap_or_else(|| Err(io::Error::other("it ended without a report")))
    }

    /// Waits until the launcher has done its work, and the process no longer counts as running in its workspaces.
    pub(crate) async fn closed(&mut self) {
        while self.reports.recv().await.is_some() {}
    }

    /// If the process has ended, its report says why.
    pub(crate) fn renew(&mut self) {
        _ = self.socket.write(&[RENEW]);
    }

    pub(crate) fn kill(&self) {
        _ = self.socket.shutdown(Shutdown::Write);
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The answer to [`Report::List`]. An empty line, as for a name that is not UTF-8, has the launcher search everything.
async fn list(workspaces: Vec<Arc<Shared>>) -> Vec<u8> {
    let json = tokio::task::spawn_blocking(move || {
        let mut listing = Listing::default();
        workspaces.iter().for_each(|it| it.repositories.lock().list(&it.root, &mut listing));
        serde_json::to_vec(&listing).unwrap_or_default()
    });
    [json.await.unwrap_or_default(), b"\n".into()].concat()
}

/// A socket for this process, which does not block, and its blocking peer for a child.
pub(crate) fn socket_pair() -> io::Result<(StdUnixStream, OwnedFd)> {
    let (ours, theirs) = StdUnixStream::pair()?;
    ours.set_nonblocking(true)?;
    Ok((ours, theirs.into()))
}
