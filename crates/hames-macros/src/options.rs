//! What stands between the parentheses of `#[tool(...)]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{
    Error, Expr, Ident, LitStr, Result, Token, ext::IdentExt, meta::ParseNestedMeta, parse::Parser,
    spanned::Spanned,
};

/// Each option, and how it is written.
const FORMS: [(&str, &str); 8] = [
    ("name", "name = \"get_weather\""),
    ("read_only", "read_only"),
    ("idempotent", "idempotent"),
    ("concurrency_safe", "concurrency_safe = a_function"),
    ("repair", "repair = a_function"),
    ("permission", "permission = ask"),
    ("priority", "priority = 1"),
    ("timeout", "timeout = Duration::from_secs(30)"),
];

#[derive(Default)]
pub(crate) struct Options {
    name: Option<LitStr>,
    /// Calls of the `FnTool` methods that have the options' names.
    pub(crate) settings: TokenStream,
    seen: Vec<&'static str>,
}

impl Options {
    pub(crate) fn parse(tokens: TokenStream, support: &TokenStream) -> Result<Self> {
        let mut options = Self::default();
        syn::meta::parser(|meta| options.add(&meta, support)).parse2(tokens)?;
        Ok(options)
    }

    /// The name that the model calls `function` by.
    pub(crate) fn name(&self, function: &Ident) -> LitStr {
        let own = || LitStr::new(&function.unraw().to_string(), function.span());
        self.name.clone().unwrap_or_else(own)
    }

    fn add(&mut self, meta: &ParseNestedMeta<'_>, support: &TokenStream) -> Result<()> {
        let method = &meta.path;
        let Some((key, form)) = FORMS.into_iter().find(|(key, _)| method.is_ident(key)) else {
            let keys = FORMS.map(|(key, _)| format!("`{key}`")).join(", ");
            let key = method.to_token_stream();
            return Err(meta.error(format!("unknown option `{key}`; the options are {keys}")));
        };
        if self.seen.contains(&key) {
            return Err(meta.error(format!("`{key}` is given twice; remove one")));
        }
        self.seen.push(key);

        let misuse = || Error::new_spanned(method, format!("write it as `{form}`"));
        let is_bare = meta.input.is_empty() || meta.input.peek(Token![,]);
        let takes_predicate = key == "read_only" && !is_bare;
        if is_bare != (key == form) && !takes_predicate {
            return Err(misuse());
        }
        if is_bare {
            self.settings.extend(quote!(.#method()));
            return Ok(());
        }
        let input = meta.value().map_err(|_| misuse())?;
        if key == "name" {
            self.name = Some(input.parse().map_err(|_| misuse())?);
            return Ok(());
        }
        let value = match (key, input.parse().map_err(|_| misuse())?) {
            ("permission", value) => permission(&value, support)?,
            ("priority", value) => value.into_token_stream(),
            (_, Expr::Lit(_)) => return Err(misuse()),
            (_, value) => value.into_token_stream(),
        };
        self.settings.extend(match takes_predicate {
            true => quote!(.read_only_when(#value)),
            false => quote!(.#method(#value)),
        });
        Ok(())
    }
}

fn permission(value: &Expr, support: &TokenStream) -> Result<TokenStream> {
    let variant = match value.to_token_stream().to_string().as_str() {
        "allow" => quote!(Allow),
        "ask" => quote!(Ask),
        "deny" => quote!(Deny),
        _ => return Err(Error::new_spanned(value, "write `permission = allow`, `ask` or `deny`")),
    };
    Ok(quote_spanned!(value.span()=> #support::Permission::#variant))
}
