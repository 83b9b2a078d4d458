//! Just enough HTTP/1.1 for a loopback server. It is written by hand because faults need control of each byte.

use std::{
    io::{self, ErrorKind::InvalidData},
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpSocket, TcpStream},
    task::{JoinHandle, JoinSet},
};

const MAX_HEAD_BYTES: u64 = 64 << 10;
const MAX_BODY_BYTES: u64 = 512 << 20;
/// Room for a thousand sessions that connect at once.
const BACKLOG: u32 = 4096;

/// What answers a [`Listener`]'s requests. An error closes the connection.
pub(crate) trait Handler: Send + Sync + 'static {
    fn handle(
        &self,
        request: HttpRequest,
        connection: &mut Connection,
    ) -> impl Future<Output = io::Result<()>> + Send;
}

/// A port on loopback. Dropping it closes the port and every connection.
#[derive(Debug)]
pub(crate) struct Listener {
    address: SocketAddr,
    connections: Arc<AtomicUsize>,
    task: JoinHandle<()>,
}

impl Listener {
    pub(crate) fn start(handler: Arc<impl Handler>) -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let listener = socket.listen(BACKLOG)?;
        let address = listener.local_addr()?;
        let connections = Arc::new(AtomicUsize::new(0));
        let count = connections.clone();
        let task = tokio::spawn(async move {
            let mut tasks = JoinSet::new();
            loop {
                let Ok((stream, _)) = listener.accept().await else {
                    // Out of file descriptors: some will be freed.
                    tokio::time::sleep(Duration::from_millis(10)).await;
                    continue;
                };
                count.fetch_add(1, Ordering::Relaxed);
                while tasks.try_join_next().is_some() {}
                tasks.spawn(serve(stream, handler.clone()));
            }
        });
        Ok(Self { address, connections, task })
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(crate) fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(stream: TcpStream, handler: Arc<impl Handler>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut connection = Connection { stream: BufReader::new(stream), pending: Vec::new() };
    loop {
        let request = connection.read().await?;
        handler.handle(request, &mut connection).await?;
    }
}

#[derive(Debug)]
pub(crate) struct HttpRequest {
    pub(crate) method: String,
    /// With its query.
    pub(crate) path: String,
    /// Names are in lower case.
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Vec<u8>,
}

impl HttpRequest {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }
}

/// A response is gathered by `head`, `chunk` and `end`, and sent by `flush`.
#[derive(Debug)]
pub(crate) struct Connection {
    stream: BufReader<TcpStream>,
    pending: Vec<u8>,
}

impl Connection {
    pub(crate) fn head(&mut self, status: u16, headers: &[(String, String)]) {
        let headers = headers.iter().map(|(name, value)| {
            format!("{}: {}\r\n", name.replace(['\r', '\n'], ""), value.replace(['\r', '\n'], " "))
        });
        let headers: String = headers.collect();
        let head = format!("HTTP/1.1 {status} \r\n{headers}transfer-encoding: chunked\r\n\r\n");
        self.pending.extend(head.bytes());
    }

    pub(crate) fn chunk(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.pending.extend(format!("{:x}\r\n", bytes.len()).bytes());
            self.pending.extend_from_slice(bytes);
            self.pending.extend_from_slice(b"\r\n");
        }
    }

    pub(crate) async fn end(&mut self) -> io::Result<()> {
        self.pending.extend_from_slice(b"0\r\n\r\n");
        self.flush().await
    }

    pub(crate) async fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all(&std::mem::take(&mut self.pending)).await
    }

    pub(crate) async fn respond(
        &mut self,
        status: u16,
        headers: &[(String, String)],
        body: &[u8],
    ) -> io::Result<()> {
        self.head(status, headers);
        self.chunk(body);
        self.end().await
    }

    /// Sends what is gathered and awaits `future`, unless the client hangs up first.
    pub(crate) async fn wait<T>(&mut self, future: impl Future<Output = T>) -> io::Result<T> {
        self.flush().await?;
        tokio::select! {
            value = future => Ok(value),
            _ = self.stream.fill_buf() => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }

    /// Sends what is gathered and closes the connection, with the response unfinished.
    pub(crate) async fn hang_up(&mut self) -> io::Result<()> {
        self.flush().await?;
        Err(io::ErrorKind::ConnectionAborted.into())
    }

    /// Closes the connection with a TCP reset.
    pub(crate) fn reset(&mut self) -> io::Result<()> {
        self.stream.get_ref().set_zero_linger()?;
        Err(io::ErrorKind::ConnectionReset.into())
    }

    async fn read(&mut self) -> io::Result<HttpRequest> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            self.read_line(&mut head).await?;
        }
        let mut headers = [httparse::EMPTY_HEADER; 128];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).map_err(|error| io::Error::new(InvalidData, error))?;
        let headers = parsed.headers.iter().map(|header| {
            (header.name.to_ascii_lowercase(), String::from_utf8_lossy(header.value).into_owned())
        });
        let mut request = HttpRequest {
            method: parsed.method.unwrap_or_default().to_owned(),
            path: parsed.path.unwrap_or_default().to_owned(),
            headers: headers.collect(),
            body: Vec::new(),
        };
        if request.header("transfer-encoding").is_some() {
            self.read_chunks(&mut request.body).await?;
        } else if let Some(length) = request.header("content-length") {
            let length = length.parse().map_err(|error| io::Error::new(InvalidData, error))?;
            self.read_body(length, &mut request.body).await?;
        }
        Ok(request)
    }

    async fn read_chunks(&mut self, body: &mut Vec<u8>) -> io::Result<()> {
        loop {
            let mut line = Vec::new();
            self.read_line(&mut line).await?;
            let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(&line)
            else {
                return Err(InvalidData.into());
            };
            self.read_body(size, body).await?;
            self.read_line(&mut line).await?;
            if size == 0 {
                return Ok(());
            }
        }
    }

    async fn read_line(&mut self, into: &mut Vec<u8>) -> io::Result<()> {
        let room = MAX_HEAD_BYTES.saturating_sub(into.len() as u64);
        match (&mut self.stream).take(room).read_until(b'\n', into).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }

    async fn read_body(&mut self, length: u64, body: &mut Vec<u8>) -> io::Result<()> {
        if length > MAX_BODY_BYTES - body.len() as u64 {
            self.respond(413, &[], b"request_too_large: the limit is 512 MiB").await?;
            return Err(InvalidData.into());
        }
        body.reserve(length as usize);
        let read = (&mut self.stream).take(length).read_to_end(body).await?;
        if read as u64 == length { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}
