use std::{fmt, sync::Arc};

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
}

impl<A: Adapter + ?Sized> Adapter for Arc<A> {
    fn stream(&self, request: Request) -> EventStream {
        (**self).stream(request)
    }

    fn info(&self) -> ModelInfo {
        (**self).info()
    }
}

impl<A: Adapter + ?Sized> Adapter for Box<A> {
    fn stream(&self, request: Request) -> EventStream {
        (**self).stream(request)
    }

    fn info(&self) -> ModelInfo {
        (**self).info()
    }
}

impl fmt::Debug for dyn Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let info = self.info();
        write!(f, "{}/{}", info.vendor, info.model)
    }
}
