//! The Rust types whose values can be sent.

use std::any::{TypeId, type_name};
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::mem::offset_of;
use std::sync::{PoisonError, RwLock};

use crate::typemap::{PerBlock, Shape};
use crate::{Basic, Datatype};

/// A type whose values can be sent: numbers, `bool`, `char`, and arrays, tuples and structs of them.
///
/// Derive it for a struct. Its fields are sent in the order of their declaration, and its padding is not sent.
///
/// # Safety
/// The extent of [`datatype`](Self::datatype) must be the size of `Self`. Its entries must lie inside `Self`, must not
/// overlap, and must name only bytes that are always initialised and never change behind a shared reference.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent",
    note = "numbers, and arrays and tuples of them, can; for a struct, add `#[derive(Clone, Copy, Sendable)]`"
)]
pub unsafe trait Sendable: Copy + Send + Sync + 'static {
    /// What a lone value is a buffer of: the element type for an array, and otherwise `Self`.
    type Item: Sendable;

    /// Set if a value is nothing but one or more entries of this type in a row, as a number or an array of them is.
    const BASIC: Option<Basic> = None;

    /// The type map of one value.
    fn datatype() -> &'static Datatype;
}

/// A [`Sendable`] type that can be received into, because any bytes make a valid value of it.
///
/// Derive it for a struct whose fields are all `Receivable`, unless the struct has invariants of its own.
///
/// # Safety
/// Every bit pattern must be a valid value, and all bytes outside the datatype must be padding.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be received into",
    note = "a peer may send any bytes, so receive a `bool` as `u8` and a `char` as `u32`",
    note = "for a struct of numbers, add `#[derive(Receivable)]`"
)]
pub unsafe trait Receivable: Sendable {
    /// The value whose bytes are all zero.
    #[inline]
    fn zeroed() -> Self {
        // SAFETY: every bit pattern is a valid value.
        unsafe { std::mem::zeroed() }
    }
}

macro_rules! scalars {
    ($($rust:ty => $basic:ident $(+ $receivable:ident)?,)*) => {$(
        const _: () = assert!(size_of::<$rust>() == Basic::$basic.size());

        // SAFETY: it is one entry of its own size.
        unsafe impl Sendable for $rust {
            type Item = Self;
            const BASIC: Option<Basic> = Some(Basic::$basic);

            #[inline]
            fn datatype() -> &'static Datatype {
                Basic::$basic.datatype()
            }
        }

        $(
            // SAFETY: any bits make a number.
            unsafe impl $receivable for $rust {}
        )?
    )*};
}

scalars! {
    i8 => I8 + Receivable,
    u8 => U8 + Receivable,
    i16 => I16 + Receivable,
    u16 => U16 + Receivable,
    i32 => I32 + Receivable,
    u32 => U32 + Receivable,
    i64 => I64 + Receivable,
    u64 => U64 + Receivable,
    i128 => I128 + Receivable,
    u128 => U128 + Receivable,
    isize => I64 + Receivable,
    usize => U64 + Receivable,
    half::f16 => F16 + Receivable,
    half::bf16 => BF16 + Receivable,
    f32 => F32 + Receivable,
    f64 => F64 + Receivable,
    // These two are sent as the numbers that they can be received as.
    bool => U8,
    char => U32,
}

// SAFETY: an array is its elements in a row, with nothing between them.
unsafe impl<T: Sendable, const N: usize> Sendable for [T; N] {
    type Item = T;
    const BASIC: Option<Basic> = T::BASIC;

    fn datatype() -> &'static Datatype {
        Datatype::cached(|| fits::<Self>(Datatype::contiguous(N, T::datatype())))
    }
}

// SAFETY: as for its elements.
unsafe impl<T: Receivable, const N: usize> Receivable for [T; N] {}

// SAFETY: it has no bytes.
unsafe impl<T: ?Sized + Send + Sync + 'static> Sendable for PhantomData<T> {
    type Item = Self;

    fn datatype() -> &'static Datatype {
        <()>::datatype()
    }
}

// SAFETY: it has no bytes.
unsafe impl<T: ?Sized + Send + Sync + 'static> Receivable for PhantomData<T> {}

macro_rules! tuples {
    ($(($($field:tt $of:ident),*))*) => {$(
        // SAFETY: the datatype is that of each field at its offset.
        unsafe impl<$($of: Sendable),*> Sendable for ($($of,)*) {
            type Item = Self;

            fn datatype() -> &'static Datatype {
                Datatype::cached(|| {
                    let fields = [$((offset_of!(Self, $field), $of::datatype())),*];
                    Datatype::record::<Self>("tuple", &[$(stringify!($field)),*], &fields)
                })
            }
        }

        // SAFETY: as for its fields.
        unsafe impl<$($of: Receivable),*> Receivable for ($($of,)*) {}
    )*};
}

tuples! { () (0 A) (0 A, 1 B) (0 A, 1 B, 2 C) (0 A, 1 B, 2 C, 3 D) }

/// What the derive macro calls.
#[doc(hidden)]
impl Datatype {
    /// The datatype of the struct `T`, from the offset and the datatype of each field.
    pub fn record<T>(name: &'static str, names: &'static [&'static str], fields: &[(usize, &Datatype)]) -> Datatype {
        let shape = Shape::Blocks {
            displacements: fields.iter().map(|field| field.0 as isize).collect(),
            lengths: PerBlock::Same(1),
            types: PerBlock::Each(fields.iter().map(|field| field.1.clone()).collect()),
        };
        fits::<T>(
            Datatype::with_fields("struct", names, shape).and_then(|of| {
                Datatype::new(name, Shape::Resized { lower_bound: 0, extent: size_of::<T>() as isize, of })
            }),
        )
    }

    /// The one datatype kept for this closure, whose type differs between the instances of a generic function.
    /// A `static` cannot serve, since they all share it.
    pub fn cached<F: FnOnce() -> Datatype + 'static>(build: F) -> &'static Datatype {
        static KNOWN: RwLock<BTreeMap<TypeId, &'static Datatype>> = RwLock::new(BTreeMap::new());
        let id = TypeId::of::<F>();
        if let Some(known) = KNOWN.read().unwrap_or_else(PoisonError::into_inner).get(&id) {
            return known;
        }
        // Built outside the lock, because the fields come here too.
        let built = build();
        KNOWN.write().unwrap_or_else(PoisonError::into_inner).entry(id).or_insert_with(|| Box::leak(Box::new(built)))
    }
}

/// No Rust type overflows, so only one that is nested too deep fails here.
fn fits<T>(built: Result<Datatype, crate::Error>) -> Datatype {
    built.unwrap_or_else(|error| panic!("{} cannot be sent: {error}", type_name::<T>()))
}
