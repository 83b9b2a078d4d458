//! The `#[tool]` attribute. Use it as `hames::tool` or `hames_tools::tool`, where it is documented.
//!
//! ```
//! use hames_tools::tool;
//!
//! /// Adds two numbers.
//! #[tool(read_only)]
//! fn add(a: i64, b: i64) -> i64 { a + b }
//!
//! assert_eq!(add().spec().description(), "Adds two numbers.");
//! ```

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
