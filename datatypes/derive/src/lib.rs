//! The derive macros for ringmesh's datatypes. Use them through the `ringmesh` crate.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Error, Fields, Generics, LitStr, Member, Path, parse_macro_input, parse_quote};

/// Lets values of a `Copy` struct be sent. Each field must be `Sendable`; padding is never sent.
///
/// `#[ringmesh(crate = "path")]` names the crate, if it is not `::ringmesh`.
#[proc_macro_derive(Sendable, attributes(ringmesh))]
pub fn derive_sendable(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    sendable(&parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

/// Lets a `Sendable` struct be received into. Each field must be `Receivable`.
///
/// A peer can then set the fields to any values, so do not derive it for a struct that has invariants.
#[proc_macro_derive(Receivable, attributes(ringmesh))]
pub fn derive_receivable(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    receivable(&parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

fn sendable(input: &DeriveInput) -> syn::Result<TokenStream> {
    let (root, fields, name) = (crate_path(input)?, fields_of(input)?, &input.ident);
    let mut generics = with_field_bounds(input, fields, &quote!(#root::Sendable));
    let plain = parse_quote!(Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static);
    generics.make_where_clause().predicates.push(plain);
    let (parameters, arguments, bounds) = generics.split_for_impl();

    let label = name.unraw().to_string();
    let labels = fields.members().map(|member| match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(index) => index.index.to_string(),
    });
    let (members, types) = (fields.members(), fields.iter().map(|field| &field.ty));
    let build = quote! {
        || #root::Datatype::record::<Self>(
            #label,
            &[#(#labels),*],
            &[#((::core::mem::offset_of!(Self, #members), <#types as #root::Sendable>::datatype())),*],
        )
    };
    let datatype = if input.generics.params.is_empty() {
        quote! {
            static __DATATYPE: ::std::sync::OnceLock<#root::Datatype> = ::std::sync::OnceLock::new();
            __DATATYPE.get_or_init(#build)
        }
    } else {
        quote!(#root::Datatype::cached(#build))
    };
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters #root::Sendable for #name #arguments #bounds {
            type Item = Self;

            fn datatype() -> &'static #root::Datatype {
                #datatype
            }
        }
    })
}

fn receivable(input: &DeriveInput) -> syn::Result<TokenStream> {
    let (root, name) = (crate_path(input)?, &input.ident);
    let mut generics = with_field_bounds(input, fields_of(input)?, &quote!(#root::Receivable));
    generics.make_where_clause().predicates.push(parse_quote!(Self: #root::Sendable));
    let (parameters, arguments, bounds) = generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters #root::Receivable for #name #arguments #bounds {}
    })
}

/// The struct's generics, and `bound` on the type of each field. These bounds are what makes the impls sound.
fn with_field_bounds(input: &DeriveInput, fields: &Fields, bound: &TokenStream) -> Generics {
    let mut generics = input.generics.clone();
    for of in fields.iter().map(|field| &field.ty) {
        generics.make_where_clause().predicates.push(parse_quote!(#of: #bound));
    }
    generics
}

fn fields_of(input: &DeriveInput) -> syn::Result<&Fields> {
    let Data::Struct(data) = &input.data else {
        let why = "only a struct can be sent: an enum or a union has no fixed list of fields; convert it to numbers";
        return Err(Error::new_spanned(&input.ident, why));
    };
    match data.fields.iter().flat_map(|field| &field.attrs).find(|attribute| attribute.path().is_ident("ringmesh")) {
        Some(attribute) => Err(Error::new_spanned(attribute, "`#[ringmesh]` belongs on the struct, not on a field")),
        None => Ok(&data.fields),
    }
}

fn crate_path(input: &DeriveInput) -> syn::Result<Path> {
    let mut path = parse_quote!(::ringmesh);
    for attribute in input.attrs.iter().filter(|attribute| attribute.path().is_ident("ringmesh")) {
        attribute.parse_nested_meta(|option| {
            if !option.path.is_ident("crate") {
                return Err(option.error("the only option is `crate = \"path\"`"));
            }
            path = option.value()?.parse::<LitStr>()?.parse()?;
            Ok(())
        })?;
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_derived_says_why() {
        let cases = [
            ("enum E { A }", "only a struct"),
            ("union U { a: u8 }", "only a struct"),
            ("#[ringmesh(skip)] struct S;", "the only option"),
            ("struct S { #[ringmesh(skip)] a: u8 }", "not on a field"),
        ];
        for (source, why) in cases {
            let input = syn::parse_str(source).unwrap();
            for expand in [sendable, receivable] {
                assert!(expand(&input).unwrap_err().to_string().contains(why), "{source}");
            }
        }
    }
}
