#![doc = include_str!("lib.md")]

mod expand;
mod options;
mod parameter;

use proc_macro::TokenStream;

/// This is the form whose code refers to the `hames_tools` crate.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::tool("hames_tools", options.into(), item.into()).into()
}

/// This is the form whose code refers to the `hames` crate.
#[proc_macro_attribute]
pub fn facade_tool(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::tool("hames", options.into(), item.into()).into()
}
