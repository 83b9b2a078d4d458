use std::{fmt, sync::Arc};

use futures_util::future::BoxFuture;

use crate::{info::ModelInfo, request::Request, stream::EventStream};

/// A model, as the rest of Hames sees it.
pub trait Adapter: Send + Sync + 'static {
    /// Starts one reply. Failures arrive as the stream's [`Stop`](crate::Stop), never as a panic.
    ///
    /// Do no work until the stream is polled, and none after it is dropped.
    fn stream(&self, request: Request) -> EventStream;

    /// Which model this is and what it can take. The default is cautious.
    fn info(&self) -> ModelInfo {
        ModelInfo::default()
    }

    /// Finds out what [`info`](Self::info) should say, if that takes a request. An agent awaits it before each turn.
    fn prepare(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

impl<A: Adapter + ?Sized> Adapter for Arc<A> {
    fn stream(&self, request: Request) -> EventStream {
        (**self).stream(request)
    }

    fn info(&self) -> ModelInfo {
        (**self).info()
    }

    fn prepare(&self) -> BoxFuture<'_, ()> {
        (**self).prepare()
    }
}

impl<A: Adapter + ?Sized> Adapter for Box<A> {
    fn stream(&self, request: Request) -> EventStream {
        (**self).stream(request)
    }

    fn info(&self) -> ModelInfo {
        (**self).info()
    }

    fn prepare(&self) -> BoxFuture<'_, ()> {
        (**self).prepare()
    }
}

impl fmt::Debug for dyn Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let info = self.info();
        write!(f, "{}/{}", info.vendor, info.model)
    }
}
