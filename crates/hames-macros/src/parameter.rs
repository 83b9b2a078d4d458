//! One parameter of a tool's function: who gives it, and how it is passed.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{Attribute, Error, Ident, Pat, PatType, Result, Type, ext::IdentExt};

pub(crate) struct Parameter {
    pub(crate) source: Source,
    /// The type that is held while the function runs.
    pub(crate) owned: TokenStream,
    /// Whether the function takes a reference to it.
    pub(crate) borrowed: bool,
}

pub(crate) enum Source {
    /// A field of the schema, with its documentation and its `serde` and `schemars` attributes.
    Model {
        field: Ident,
        attributes: Vec<Attribute>,
    },
    Context,
    Dependency,
}

impl Parameter {
    pub(crate) fn read(parameter: &PatType) -> Result<Self> {
        let (held, borrowed) = match plain(&parameter.ty) {
            Type::Reference(reference) if reference.mutability.is_some() => {
                let fault = "a tool's parameter cannot be `&mut`; take it by value";
                return Err(Error::new_spanned(reference, fault));
            }
            Type::Reference(reference) => (plain(&reference.elem), true),
            other => (other, false),
        };
        let owned = match held {
            Type::Slice(slice) => {
                let item = &slice.elem;
                quote!(::std::vec::Vec<#item>)
            }
            Type::ImplTrait(_) => return Err(Error::new_spanned(held, GENERIC)),
            _ if is_named(held, "str") => quote!(::std::string::String),
            _ if is_named(held, "Path") && borrowed => quote!(::std::path::PathBuf),
            _ => held.to_token_stream(),
        };
        let source = if is_named(held, "ToolContext") {
            Source::Context
        } else if is_named(held, "Dep") {
            Source::Dependency
        } else if mentions(owned.clone(), "&") {
            let fault = "this type holds a reference; write an owned one, such as `Option<String>`";
            return Err(Error::new_spanned(held, fault));
        } else {
            let attributes = parameter.attrs.iter().filter(|it| is_for_schema(it)).cloned();
            Source::Model { field: field(&parameter.pat)?, attributes: attributes.collect() }
        };
        Ok(Self { source, owned, borrowed })
    }

    /// Whether its own fields are the tool's, by `#[serde(flatten)]`.
    pub(crate) fn is_flattened(&self) -> bool {
        let flattens = |attribute: &Attribute| mentions(attribute.to_token_stream(), "flatten");
        matches!(&self.source, Source::Model { attributes, .. } if attributes.iter().any(flattens))
    }
}

pub(crate) const GENERIC: &str = "a tool has one schema, so it cannot be generic; name the type";

/// Whether the attribute describes a field, and so means nothing on a parameter.
pub(crate) fn is_for_schema(attribute: &Attribute) -> bool {
    ["doc", "serde", "schemars"].iter().any(|name| attribute.path().is_ident(name))
}

/// The parameter's name, without the `_` that only marks it as unused.
fn field(pattern: &Pat) -> Result<Ident> {
    let Pat::Ident(binding) = pattern else {
        let fault = "the model passes parameters by name; write `name: Type`";
        return Err(Error::new_spanned(pattern, fault));
    };
    let name = binding.ident.unraw().to_string();
    let used = name.strip_prefix('_').and_then(|name| syn::parse_str(&format!("r#{name}")).ok());
    let mut field: Ident = used.unwrap_or_else(|| binding.ident.clone());
    field.set_span(binding.ident.span());
    Ok(field)
}

/// The type without the invisible group that `macro_rules!` puts round it.
fn plain(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => plain(&group.elem),
        other => other,
    }
}

fn is_named(ty: &Type, name: &str) -> bool {
    matches!(ty, Type::Path(ty) if ty.path.segments.last().is_some_and(|last| last.ident == name))
}

fn mentions(tokens: TokenStream, token: &str) -> bool {
    tokens.into_iter().any(|tree| match tree {
        TokenTree::Group(group) => mentions(group.stream(), token),
        other => other.to_string() == token,
    })
}
