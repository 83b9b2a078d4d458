//! A turn up to the model's reply: [`assemble`] the request, make it [`fit`], and ask the [`model`].

pub(crate) mod assemble;
mod fit;
pub(crate) mod model;
mod relay;
