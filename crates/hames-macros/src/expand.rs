//! Turns a function into one that makes its tool.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{
    Attribute, Error, FnArg, Ident, ItemFn, Meta, Receiver, ReceiverKind, Result, Safety,
    Signature, Visibility,
};

use crate::{
    options::Options,
    parameter::{GENERIC, Parameter, Source, is_for_schema},
};

/// `home` is the crate through which the generated code reaches everything it needs.
pub(crate) fn tool(home: &str, options: TokenStream, item: TokenStream) -> TokenStream {
    let expanded = match syn::parse2(item) {
        Ok(function) => expand(home, options, function),
        Err(error) => Err(Error::new(
            error.span(),
            format!("`#[tool]` goes on a function or a method with a body ({error})"),
        )),
    };
    expanded.unwrap_or_else(Error::into_compile_error)
}

fn expand(home: &str, options: TokenStream, mut function: ItemFn) -> Result<TokenStream> {
    let support_path = format!("::{home}::__support");
    let support: TokenStream = support_path.parse()?;
    let options = Options::parse(options, &support)?;
    check(&function.sig)?;
    let parameters = take_parameters(&mut function.sig)?;
    let outer = take_outer_attributes(&mut function.attrs);
    let visibility = std::mem::replace(&mut function.vis, Visibility::Inherited);
    let ident = function.sig.ident.clone();
    let is_method = function.sig.receiver().is_some();
    if is_method {
        function.sig.ident = format_ident!("__tool_{}", ident, span = Span::call_site());
    }

    let name = options.name(&ident);
    let name_check = quote_spanned!(name.span()=> const _: () = ::std::assert!(
        #support::ToolSpec::is_valid_name(#name),
        "a tool's name is up to 64 ASCII letters, digits, `_` or `-`, led by a letter or `_`",
    ););
    let docs = outer.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => Some(&doc.value),
        _ => None,
    });
    let arguments = arguments(&parameters, &support, &support_path);
    let handler = handler(&function.sig, &parameters, &support);
    let constructor = if function.sig.asyncness.is_some() { quote!(new) } else { quote!(blocking) };
    let dependencies = parameters.iter().filter(|it| matches!(it.source, Source::Dependency));
    let dependencies = dependencies.map(|it| &it.owned);
    let settings = &options.settings;
    let make = quote! {
        #name_check
        #arguments
        #support::AnyTool::new(
            #support::FnTool::#constructor(#name, #support::description(&[#(#docs),*]), #handler)
                #(.requires::<<#dependencies as ::std::ops::Deref>::Target>())*
                #settings
        )
    };
    Ok(if is_method {
        quote! {
            #(#outer)*
            #visibility fn #ident(self: &::std::sync::Arc<Self>) -> #support::AnyTool { #make }
            #function
        }
    } else {
        quote! {
            #(#outer)*
            #visibility fn #ident() -> #support::AnyTool { #function #make }
        }
    })
}

fn check(signature: &Signature) -> Result<()> {
    let generics = &signature.generics;
    if generics.params.len() > generics.lifetimes().count() {
        return Err(Error::new_spanned(generics, GENERIC));
    }
    if let Safety::Unsafe(keyword) = &signature.safety {
        let fault = "a model cannot uphold a safety contract; make the function safe";
        return Err(Error::new_spanned(keyword, fault));
    }
    match signature.receiver() {
        None | Some(Receiver { kind: ReceiverKind::Reference(_, _, None), .. }) => Ok(()),
        Some(receiver) => Err(Error::new_spanned(
            receiver,
            "calls share the struct, so write `&self`, and keep what changes in a `Mutex`",
        )),
    }
}

/// Reads the parameters, and strips what Rust does not allow on them.
fn take_parameters(signature: &mut Signature) -> Result<Vec<Parameter>> {
    let mut parameters = Vec::new();
    for input in &mut signature.inputs {
        if let FnArg::Typed(typed) = input {
            parameters.push(Parameter::read(typed)?);
            typed.attrs.retain(|attribute| !is_for_schema(attribute));
        }
    }
    Ok(parameters)
}

/// The attributes of the item that users see. Others, such as `instrument`, stay with the body.
fn take_outer_attributes(attributes: &mut Vec<Attribute>) -> Vec<Attribute> {
    let is = |attribute: &Attribute, name| attribute.path().is_ident(name);
    let is_outer = |it: &Attribute| is(it, "doc") || is(it, "deprecated");
    let outer = attributes.iter().filter(|it| is_outer(it) || is(it, "allow")).cloned().collect();
    attributes.retain(|it| !is_outer(it));
    outer
}

/// The struct that the model's input is read into, and whose schema the model is shown.
fn arguments(parameters: &[Parameter], support: &TokenStream, path: &str) -> TokenStream {
    let fields = parameters.iter().filter_map(|Parameter { source, owned, .. }| match source {
        Source::Model { field, attributes } => Some(quote!(#(#attributes)* #field: #owned)),
        Source::Context | Source::Dependency => None,
    });
    // A misspelt optional parameter must not pass for one that was left out. Serde cannot tell when flattening.
    let closed = !parameters.iter().any(Parameter::is_flattened);
    let closed = closed.then(|| quote!(#[serde(deny_unknown_fields)]));
    let (serde, schemars) = (format!("{path}::serde"), format!("{path}::schemars"));
    quote! {
        #[derive(#support::serde::Deserialize, #support::schemars::JsonSchema)]
        #[serde(crate = #serde)]
        #[schemars(crate = #schemars)]
        #closed
        struct __ToolArguments { #(#fields),* }
    }
}

/// The closure that calls the function and converts what it returns.
fn handler(signature: &Signature, parameters: &[Parameter], support: &TokenStream) -> TokenStream {
    let [arguments, context, this] =
        ["_arguments", "_context", "this"].map(|it| Ident::new(it, Span::mixed_site()));
    let passed = parameters.iter().map(|parameter| {
        let borrow = parameter.borrowed.then(|| quote!(&));
        match &parameter.source {
            Source::Model { field, .. } => quote!(#borrow #arguments.#field),
            Source::Context => quote!(#borrow #context.clone()),
            Source::Dependency => quote!(#borrow #context.dep()?),
        }
    });
    let (ident, is_method) = (&signature.ident, signature.receiver().is_some());
    let callee = if is_method { quote!(#this.#ident) } else { quote!(#ident) };
    let wait = signature.asyncness.map(|_| quote!(.await));
    let body = quote!(#support::outcome!(#callee(#(#passed),*) #wait));
    let body = if wait.is_some() { quote!(async move { #body }) } else { body };
    let hold = is_method.then(|| quote!(let #this = ::std::sync::Arc::clone(self);));
    let share = is_method.then(|| quote!(let #this = ::std::sync::Arc::clone(&#this);));
    quote!({
        #hold
        move |#arguments: __ToolArguments, #context: #support::ToolContext| { #share #body }
    })
}
