//! `#[rdmasim::test]`. Use it through the `rdmasim` crate, which documents it.
#![forbid(unsafe_code)]

use std::num::NonZeroU64;

use proc_macro::TokenStream;
use quote::quote;
use syn::{Error, ItemFn, LitInt, Meta, ReturnType, Signature, parse_macro_input};

#[proc_macro_attribute]
pub fn test(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let mut seeds = quote!(::core::option::Option::None);
    let parser = syn::meta::parser(|argument| {
        if !argument.path.is_ident("seeds") {
            return Err(argument.error("expected `seeds = N`; `Sim` has the other settings"));
        }
        let count = argument.value()?.parse::<LitInt>()?.base10_parse::<NonZeroU64>()?.get();
        seeds = quote!(::core::option::Option::Some(#count));
        Ok(())
    });
    parse_macro_input!(arguments with parser);
    let mut body = parse_macro_input!(item as ItemFn);
    if !is_a_body(&body.sig) {
        let message = "expected `fn name(sim: &mut rdmasim::Sim)`; \
            a host's closure may return a `Result` or start an async runtime";
        return Error::new_spanned(&body.sig, message).to_compile_error().into();
    }
    let attributes = std::mem::take(&mut body.attrs);
    let attribute = |name| attributes.iter().find(|attribute| attribute.path().is_ident(name));
    let is_ignored = attribute("ignore").is_some();
    let should_panic = match attribute("should_panic").map(|attribute| &attribute.meta) {
        None => quote!(No),
        Some(Meta::Path(_)) => quote!(WithAnyText),
        Some(_) => quote!(WithGivenText),
    };
    let name = &body.sig.ident;
    quote! {
        #[::core::prelude::v1::test]
        #(#attributes)*
        fn #name() {
            #body
            ::rdmasim::__private::Test {
                path: ::core::concat!(::core::module_path!(), "::", ::core::stringify!(#name)),
                package: ::core::option_env!("CARGO_PKG_NAME"),
                binary: ::core::option_env!("CARGO_BIN_NAME"),
                is_integration_test: ::core::option_env!("CARGO_TARGET_TMPDIR").is_some(),
                should_panic: ::rdmasim::__private::ShouldPanic::#should_panic,
                is_ignored: #is_ignored,
                seeds: #seeds,
                body: #name,
            }
            .run()
        }
    }
    .into()
}

fn is_a_body(signature: &Signature) -> bool {
    signature.inputs.len() == 1
        && signature.asyncness.is_none()
        && matches!(signature.output, ReturnType::Default)
}
