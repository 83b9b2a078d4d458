//! Where a product plugs in its own business. These are traits only; write their methods as `async fn`.

pub mod knowledge;
pub mod ops;
pub mod surface;
