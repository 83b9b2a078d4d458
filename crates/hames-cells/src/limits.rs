use std::time::Duration;

const MIB: usize = 1 << 20;

/// What one cell may use. Passing a limit ends the cell with an error result that names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CellLimits {
    /// Bytes of heap. Defaults to 128 MiB.
    pub memory: usize,
    /// Bytes of stack. Defaults to 4 MiB.
    pub stack: usize,
    /// Time spent computing. Waiting for a tool or a timer is free. Defaults to 30 s.
    pub cpu_time: Duration,
    /// Bytes of text that it prints or returns. Defaults to 1 MiB.
    pub output: usize,
    /// Bytes of images that it shows, in base64. Defaults to 16 MiB.
    pub media: usize,
    /// Tool calls. Defaults to 1,000.
    pub calls: usize,
    /// Bytes of JSON that it passes to tools, all calls together. Defaults to 16 MiB.
    pub input: usize,
    /// Cells of one run that are running at once. Defaults to 8.
    ///
    /// A script that works on after its cell has ended counts until it stops, in every run and session.
    pub running: usize,
}

impl Default for CellLimits {
    fn default() -> Self {
        Self {
            memory: 128 * MIB,
            stack: 4 * MIB,
            cpu_time: Duration::from_secs(30),
            output: MIB,
            media: 16 * MIB,
            calls: 1000,
            input: 16 * MIB,
            running: 8,
        }
    }
}
