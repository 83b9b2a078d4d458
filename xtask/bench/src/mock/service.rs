//! Answers with pre-rendered replies, one event to an HTTP chunk.
//!
//! `POST /WORKLOAD/...` plays a workload, `POST /clock/...` sends deltas that hold the time they were sent, and
//! `GET /received` says how many bytes of requests have come since it was last asked.

use std::{
    collections::HashMap,
    convert::Infallible,
    net::Ipv4Addr,
    sync::{
        Arc, LazyLock, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hames::{BoxError, protocol::Dialect};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    Request, Response,
    body::{Frame, Incoming},
};
use tokio::net::{TcpListener, TcpSocket};

use crate::{
    render::{Call, Frames, render},
    workload::Workload,
};

pub(crate) type Body = StreamBody<stream::BoxStream<'static, Result<Frame<Bytes>, Infallible>>>;
type Rendered = HashMap<(Dialect, Workload, usize), Arc<Frames>>;

static RECEIVED: AtomicUsize = AtomicUsize::new(0);
static RENDERED: LazyLock<Mutex<Rendered>> = LazyLock::new(Mutex::default);

/// A free port of loopback, with room for every session to connect at once.
pub(crate) fn listen() -> std::io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    socket.listen(16_384)
}

/// Ends the process when its input ends.
pub(crate) fn exit_with_input() {
    std::thread::spawn(|| {
        _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        std::process::exit(0)
    });
}

pub(crate) async fn serve(request: Request<Incoming>) -> Result<Response<Body>, BoxError> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let path = head.uri.path();
    let (dialect, result_mark) = match path.rsplit('/').next() {
        Some("messages") => (Dialect::Anthropic, "\"tool_use_id\""),
        Some("completions") => (Dialect::OpenAiChat, "\"tool_call_id\""),
        Some("responses") => (Dialect::OpenAiResponses, "\"function_call_output\""),
        Some("converse-stream") => (Dialect::Bedrock, "\"toolResult\""),
        _ => (Dialect::Gemini, "\"functionResponse\""),
    };
    RECEIVED.fetch_add(body.len(), Relaxed);
    let frames = match path.split('/').nth(1).unwrap_or_default() {
        "received" => stream::iter([RECEIVED.swap(0, Relaxed).to_string().into()]).boxed(),
        "clock" => clock(dialect),
        workload => {
            let workload = Workload::parse(workload).ok_or("no such workload")?;
            play(dialect, workload, memchr::memmem::find_iter(&body, result_mark).count())?
        }
    };
    let body = StreamBody::new(frames.map(|bytes| Ok(Frame::data(bytes))).boxed());
    Ok(Response::builder().header("content-type", "text/event-stream").body(body)?)
}

fn play(
    dialect: Dialect,
    workload: Workload,
    round: usize,
) -> Result<stream::BoxStream<'static, Bytes>, BoxError> {
    let mut rendered = RENDERED.lock().map_err(|error| error.to_string())?;
    let frames = rendered.entry((dialect, workload, round)).or_insert_with(|| {
        let (name, input) = workload.call();
        let call = Call { id: format!("call_{round:024}"), name, input };
        Arc::new(render(
            dialect,
            &workload.texts().collect::<Vec<_>>(),
            (round < workload.rounds).then_some(&call),
        ))
    });
    let (frames, gap) = (frames.clone(), Duration::from_millis(workload.gap_ms as u64));
    let frames = stream::iter((0..frames.len()).map(move |index| frames[index].clone()));
    let paced = frames.then(move |(is_delta, bytes)| async move {
        if is_delta && !gap.is_zero() {
            tokio::time::sleep(gap).await;
        }
        bytes
    });
    Ok(paced.boxed())
}

/// 2,000 deltas, 2 ms apart, each the nanosecond at which it was sent.
fn clock(dialect: Dialect) -> stream::BoxStream<'static, Bytes> {
    const BLANK: &str = "NOW";
    let frames = stream::iter(render(dialect, &vec![BLANK.to_string(); 2_000], None));
    let stamped = frames.then(async |(is_delta, bytes)| {
        if !is_delta {
            return bytes;
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        String::from_utf8_lossy(&bytes).replace(BLANK, &now.to_string()).into()
    });
    stamped.boxed()
}
