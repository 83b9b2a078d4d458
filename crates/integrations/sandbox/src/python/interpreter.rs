//! The host's side of `driver.py`. The script can write to the driver's socket, so nothing that arrives is trusted.

use std::{collections::HashMap, ffi::OsStr, sync::Arc, time::Duration};

use futures_util::{StreamExt, future::abortable, stream::FuturesUnordered};
use hames_cells::{CellError, CellLimits, Host};
use hames_kernel::ToolOutput;
use hames_protocol::{Content, Media};
use serde::{Deserialize, Serialize};
use tokio::{
    io::AsyncWriteExt,
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};

use crate::{
    control::socket_pair,
    error::SandboxError,
    limits::{Ending, Limits},
    process::Process,
    sandbox::Sandbox,
};

const DRIVER: &str = include_str!("driver.py");

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Order<'a> {
    Run { code: &'a str, stack: usize, media: usize },
    Result { id: u64, text: String, media: Vec<Attachment<'a>>, is_error: bool },
}

#[derive(Serialize)]
struct Attachment<'a> {
    r#type: &'a str,
    data: &'a str,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Said {
    Call { id: u64, name: String, input: String },
    Cancel { id: u64 },
    Image { data: String },
    Done { error: Option<String> },
}

pub(super) struct Interpreter {
    process: Process,
    said: FramedRead<OwnedReadHalf, LinesCodec>,
    orders: OwnedWriteHalf,
}

impl Interpreter {
    pub(super) async fn start(
        sandbox: &Sandbox,
        program: &OsStr,
        cell: &CellLimits,
    ) -> Result<Self, SandboxError> {
        let limits = Limits {
            time: Duration::MAX,
            cpu_time: cell.cpu_time,
            memory: cell.memory as u64,
            // The cell's `Host` counts the output.
            output: usize::MAX,
            ..sandbox.current_limits()
        };
        let (socket, remote) = socket_pair()?;
        let command = [program, "-u".as_ref(), "-c".as_ref(), DRIVER.as_ref()];
        let sandbox = sandbox.clone().limits(limits);
        let process = sandbox.spawn_with_input(command, remote.into()).await?;
        let (said, orders) = UnixStream::from_std(socket)?.into_split();
        // Escaping doubles JSON at most, so a longer line has passed one of the limits.
        let longest = cell.input.max(cell.media).max(cell.output).saturating_mul(2).max(1 << 20);
        let said = FramedRead::new(said, LinesCodec::new_with_max_length(longest));
        Ok(Self { process, said, orders })
    }

    /// A thread or a limit can end it between cells.
    pub(super) fn has_ended(&mut self) -> bool {
        self.process.has_ended()
    }

    /// Runs one cell. The outer error means that the interpreter is gone; the inner one is the script's exception.
    pub(super) async fn run(
        mut self: Box<Self>,
        code: &str,
        host: &Host,
    ) -> Result<(Box<Self>, Result<(), CellError>), CellError> {
        let (mut calls, mut handles) = (FuturesUnordered::new(), HashMap::new());
        self.process.renew();
        let CellLimits { stack, media, .. } = *host.limits();
        self.order(&Order::Run { code, stack, media }).await;
        loop {
            let line = tokio::select! {
                Some(text) = self.process.output() => {
                    host.write(&text)?;
                    continue;
                }
                Some((id, output)) = calls.next() => {
                    if let Ok(output) = output {
                        self.answer(id, output).await;
                    }
                    continue;
                }
                line = self.said.next() => line,
            };
            // What was printed before the message comes before it.
            while let Some(text) = self.process.output_now() {
                host.write(&text)?;
            }
            let line = match line {
                Some(Ok(line)) => line,
                Some(Err(LinesCodecError::MaxLineLengthExceeded)) => {
                    return Err(script(
                        "A tool's input or an image was larger than the limits allow.",
                    ));
                }
                Some(Err(_)) | None => return Err(self.explain_end(host).await),
            };
            match serde_json::from_str(&line) {
                Ok(Said::Call { id, name, input }) => {
                    let (call, handle) = abortable(host.call(&name, &input)?);
                    handles.insert(id, handle);
                    calls.push(async move { (id, call.await) });
                }
                Ok(Said::Cancel { id }) => handles.remove(&id).iter().for_each(|it| it.abort()),
                Ok(Said::Image { data }) => match Media::image_from_base64(data) {
                    Some(image) => host.emit(Content::Media(image))?,
                    None => host.print(
                        "[An image was left out: it is not a PNG, JPEG, GIF or WebP file.]",
                    )?,
                },
                Ok(Said::Done { error }) => {
                    return Ok((self, error.map_or(Ok(()), |it| Err(CellError::Script(it)))));
                }
                Err(fault) => {
                    return Err(script(format!("The script broke its connection: {fault}.")));
                }
            }
        }
    }

    async fn answer(&mut self, id: u64, output: Arc<ToolOutput>) {
        let media = output.content.iter().filter_map(|piece| match piece {
            Content::Media(it) => Some(Attachment { r#type: it.media_type(), data: it.base64() }),
            _ => None,
        });
        let (text, media, is_error) = (output.text(), media.collect(), output.is_error);
        self.order(&Order::Result { id, text, media, is_error }).await;
    }

    /// A thread of the driver is always reading, so this does not wait for the script.
    async fn order(&mut self, order: &Order<'_>) {
        let line = serde_json::to_string(order).unwrap_or_default() + "\n";
        _ = self.orders.write_all(line.as_bytes()).await;
    }

    async fn explain_end(mut self: Box<Self>, host: &Host) -> CellError {
        self.process.kill();
        let finished = match self.process.finish().await {
            Ok(finished) => finished,
            Err(fault) => return CellError::Sandbox(fault.to_string()),
        };
        _ = host.write(&finished.output);
        match finished.ending {
            Ending::Memory(_) => CellError::Memory(host.limits().memory),
            Ending::CpuTime(limit) => CellError::CpuTime(limit),
            ending => script(format!("The interpreter has ended ({ending}).")),
        }
    }
}

fn script(fault: impl Into<String>) -> CellError {
    CellError::Script(fault.into())
}
