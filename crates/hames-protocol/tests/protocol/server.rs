//! A loopback server that sends exact bytes.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use hames_protocol::{Dialect, Model, ModelBuilder, RetryPolicy};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

#[derive(Clone)]
pub(crate) enum Then {
    End,
    /// Closes the socket without ending the body.
    Cut,
    Hang,
    /// Sends this chunk again and again, up to a gibibyte.
    Repeat(Vec<u8>),
}

#[derive(Clone)]
pub(crate) struct Answer {
    /// `None` sends nothing at all.
    status: Option<u16>,
    headers: String,
    chunks: Vec<Vec<u8>>,
    pause: Duration,
    then: Then,
}

impl Answer {
    pub(crate) fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status: Some(status), ..Self::chunks([body.into()]) }
    }

    pub(crate) fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::new(200, body)
    }

    pub(crate) fn chunks(chunks: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        let chunks = chunks.into_iter().map(Into::into).collect();
        Self {
            status: Some(200),
            headers: String::new(),
            chunks,
            pause: Duration::ZERO,
            then: Then::End,
        }
    }

    pub(crate) fn nothing(then: Then) -> Self {
        Self { status: None, then, ..Self::ok("") }
    }

    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    /// Waits after each chunk.
    pub(crate) fn paced(self, pause: Duration) -> Self {
        Self { pause, ..self }
    }

    pub(crate) fn then(self, then: Then) -> Self {
        Self { then, ..self }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Seen {
    pub(crate) connection: usize,
    pub(crate) head: String,
    pub(crate) body: String,
}

pub(crate) struct Server {
    pub(crate) url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    _task: JoinSet<()>,
}

impl Server {
    /// Gives the answers in order, and the last one from then on.
    pub(crate) async fn start(answers: impl IntoIterator<Item = Answer>) -> Self {
        let answers: Arc<[Answer]> = answers.into_iter().collect();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let seen = Arc::new(Mutex::new(Vec::new()));
        let (log, mut task) = (seen.clone(), JoinSet::new());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                connections.spawn(serve(socket, connections.len(), answers.clone(), log.clone()));
            }
        });
        Self { url, seen, _task: task }
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }

    /// A model at this server that makes one attempt.
    pub(crate) fn model(&self, dialect: Dialect) -> ModelBuilder {
        let builder = Model::builder("compatible/test").env(|_| None);
        builder.base_url(&self.url).dialect(dialect).retry(RetryPolicy::none())
    }
}

async fn serve(
    socket: TcpStream,
    connection: usize,
    answers: Arc<[Answer]>,
    log: Arc<Mutex<Vec<Seen>>>,
) -> std::io::Result<()> {
    socket.set_nodelay(true)?;
    let mut socket = BufReader::new(socket);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if socket.read_line(&mut head).await? == 0 {
                return Ok(());
            }
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        socket.read_exact(&mut body).await?;
        let answer = {
            let mut log = log.lock().unwrap();
            log.push(Seen { connection, head, body: String::from_utf8(body).unwrap() });
            &answers[log.len().min(answers.len()) - 1]
        };

        let framed =
            |chunk: &[u8]| [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat();
        if let Some(status) = answer.status {
            let head = format!(
                "HTTP/1.1 {status} X\r\ntransfer-encoding: chunked\r\n{}\r\n",
                answer.headers
            );
            socket.write_all(head.as_bytes()).await?;
        }
        for chunk in answer.chunks.iter().filter(|chunk| !chunk.is_empty()) {
            socket.write_all(&framed(chunk)).await?;
            if !answer.pause.is_zero() {
                tokio::time::sleep(answer.pause).await;
            }
        }
        match &answer.then {
            Then::End => socket.write_all(b"0\r\n\r\n").await?,
            Then::Cut => return Ok(()),
            Then::Hang => return socket.read_u8().await.map(drop),
            Then::Repeat(chunk) => {
                let chunk = framed(chunk);
                for _ in 0..(1 << 30) / chunk.len() {
                    socket.write_all(&chunk).await?;
                }
                return Ok(());
            }
        }
    }
}
