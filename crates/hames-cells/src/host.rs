use std::sync::{Arc, OnceLock};

use hames_kernel::{AnyTool, ToolContext, ToolOutput};
use hames_protocol::{CancellationToken, Content};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::DropGuard;

use crate::{error::CellError, limits::CellLimits, names::callable};

/// All that a script can reach: the agent's tools and the cell's output. Clones share it, on any thread.
///
/// A method that fails for a limit has already ended the cell, so a script gains nothing by catching the error.
#[derive(Clone, Debug)]
pub struct Host {
    shared: Arc<Shared>,
    /// Only the sandbox's clones have this. Dropping the last of them frees the cell's slot.
    _slot: Option<Arc<DropGuard>>,
}

#[derive(Debug)]
struct Shared {
    context: ToolContext,
    limits: CellLimits,
    spent: Mutex<Spent>,
    fault: OnceLock<CellError>,
    stopped: CancellationToken,
}

#[derive(Debug, Default)]
struct Spent {
    unread: Vec<Content>,
    /// How the last piece was written. More of the same joins it.
    last: Writing,
    output: usize,
    media: usize,
    calls: usize,
    input: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Writing {
    #[default]
    Piece,
    Line,
    Stream,
}

impl Host {
    pub(crate) fn new(context: ToolContext, limits: CellLimits) -> Self {
        let (spent, fault, stopped) = Default::default();
        Self { shared: Arc::new(Shared { context, limits, spent, fault, stopped }), _slot: None }
    }

    /// A clone for the sandbox. `released` fires when it and all its own clones have been dropped.
    pub(crate) fn lend(&self, released: CancellationToken) -> Self {
        Self { shared: self.shared.clone(), _slot: Some(Arc::new(released.drop_guard())) }
    }

    /// The cell's limits.
    pub fn limits(&self) -> &CellLimits {
        &self.shared.limits
    }

    /// The tools that a script can call now.
    pub fn tools(&self) -> Vec<AnyTool> {
        callable(self.shared.context.visible_tools())
    }

    /// The run's one value of type `T`, made on first use: a place for what lasts from cell to cell.
    pub fn local<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.shared.context.local()
    }

    /// Counts a call with the JSON text `input`, and returns the future that makes it. Dropping that cancels it.
    pub fn call(
        &self,
        name: &str,
        input: &str,
    ) -> Result<impl Future<Output = Arc<ToolOutput>> + Send + use<>, CellError> {
        self.check()?;
        let (limits, mut spent) = (self.limits(), self.shared.spent.lock());
        self.spend(&mut spent.calls, 1, limits.calls, CellError::Calls)?;
        self.spend(&mut spent.input, name.len() + input.len(), limits.input, CellError::Input)?;
        drop(spent);
        let input: Value = serde_json::from_str(input)
            .map_err(|fault| CellError::Script(format!("invalid input for `{name}`: {fault}")))?;
        let (context, name) = (self.shared.context.clone(), name.to_owned());
        Ok(async move { context.call(&name, input).await })
    }

    /// Adds a line to the output.
    pub fn print(&self, line: &str) -> Result<(), CellError> {
        self.add_text(line, Writing::Line)
    }

    /// Adds text to the output as it is, such as what a process has printed. It need not end a line.
    pub fn write(&self, text: &str) -> Result<(), CellError> {
        self.add_text(text, Writing::Stream)
    }

    /// Adds a piece of its own to the output, such as the JSON of a returned value, or an image.
    pub fn emit(&self, content: Content) -> Result<(), CellError> {
        let size = match &content {
            Content::Text { text } => return self.add_text(text, Writing::Piece),
            Content::Media(media) => media.base64().len() + media.media_type().len(),
            _ => 0,
        };
        self.check()?;
        let mut spent = self.shared.spent.lock();
        self.spend(&mut spent.media, size, self.limits().media, CellError::Media)?;
        spent.unread.push(content);
        spent.last = Writing::Piece;
        Ok(())
    }

    /// Fails once the cell has been ended from outside or by a limit. It is cheap enough for an interrupt handler.
    pub fn check(&self) -> Result<(), CellError> {
        self.shared.fault.get().cloned().map_or(Ok(()), Err)
    }

    /// Ends the cell, unless it has already been ended, and returns the reason that counts.
    pub fn stop(&self, fault: CellError) -> CellError {
        let first = self.shared.fault.get_or_init(|| fault).clone();
        self.shared.stopped.cancel();
        first
    }

    pub(crate) async fn stopped(&self) {
        self.shared.stopped.cancelled().await;
    }

    pub(crate) fn take_output(&self) -> Vec<Content> {
        std::mem::take(&mut self.shared.spent.lock().unread)
    }

    /// Keeps as much of `text` as fits.
    fn add_text(&self, text: &str, writing: Writing) -> Result<(), CellError> {
        self.check()?;
        let (limit, mut spent) = (self.limits().output, self.shared.spent.lock());
        let kept = &text[..text.floor_char_boundary(limit.saturating_sub(spent.output))];
        let joins =
            std::mem::replace(&mut spent.last, writing) == writing && writing != Writing::Piece;
        let line_break = if writing == Writing::Stream { "" } else { "\n" };
        match spent.unread.last_mut() {
            Some(Content::Text { text }) if joins => text.extend([line_break, kept]),
            _ => spent.unread.push(Content::text(kept)),
        }
        // The line break counts, or empty lines would be free.
        self.spend(&mut spent.output, text.len() + line_break.len(), limit, CellError::Output)
    }

    fn spend(
        &self,
        spent: &mut usize,
        amount: usize,
        limit: usize,
        fault: fn(usize) -> CellError,
    ) -> Result<(), CellError> {
        *spent = spent.saturating_add(amount);
        if *spent > limit { Err(self.stop(fault(limit))) } else { Ok(()) }
    }
}
