//! Datatypes: the objects behind the handles. The layouts themselves are the datatypes crate's.

mod buffer;
pub mod construct;
pub mod decode;
pub mod entries;
pub mod external;
pub mod in_file;
pub mod manage;
pub mod named;
pub mod pack;
pub mod unnamed;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use ringmesh_datatypes::Datatype;

use self::decode::Recipe;
use self::named::Element;
use crate::abi::*;
use crate::attributes::Attributes;
use crate::errors::{Result, ensure};
use crate::objects::{Name, Objects, Ref};

static TYPES: Objects<DatatypeKind, Type> = Objects::new();

/// What a datatype handle stands for.
pub struct Type {
    pub description: Arc<Description>,
    committed: AtomicBool,
    name: Name,
    attributes: Attributes,
}

/// The part of a datatype that never changes, and that the types made from it share.
pub struct Description {
    pub layout: Datatype,
    /// The predefined type that it is made of, if it is made of only one.
    pub element: Option<Element>,
    recipe: Recipe,
    /// The handle of a predefined type, named or not.
    permanent: OnceLock<DatatypeHandle>,
}

impl Type {
    fn new(description: Arc<Description>, committed: bool) -> Type {
        Type { description, committed: committed.into(), name: Name::default(), attributes: Attributes::default() }
    }

    pub fn layout(&self) -> &Datatype {
        &self.description.layout
    }

    pub fn is_predefined(&self) -> bool {
        self.description.permanent.get().is_some()
    }
}

impl Description {
    fn new(layout: Datatype, element: Option<Element>, recipe: Recipe) -> Arc<Description> {
        Arc::new(Description { layout, element, recipe, permanent: OnceLock::new() })
    }

    /// The handle and the contents of a predefined type that has data.
    fn predefined(&self) -> Option<(DatatypeHandle, Element)> {
        self.permanent.get().copied().zip(self.element)
    }

    /// A handle for the program: that of a predefined type, or else a new one, which is committed.
    pub fn hand_out(self: &Arc<Self>) -> Result<DatatypeHandle> {
        self.permanent.get().map_or_else(|| TYPES.insert(|_| Type::new(self.clone(), true)), |&handle| Ok(handle))
    }
}

impl Drop for Description {
    /// A loop, because a chain of duplicates may be longer than the stack is deep.
    fn drop(&mut self) {
        let mut parts = std::mem::take(&mut self.recipe.types);
        while let Some(part) = parts.pop() {
            if let Some(mut last_use) = Arc::into_inner(part) {
                parts.append(&mut last_use.recipe.types);
            }
        }
    }
}

#[inline]
pub fn get(handle: DatatypeHandle) -> Result<Ref<Type>> {
    named::object(handle).map_or_else(|| TYPES.get(handle), |object| Ok(Ref::predefined(object)))
}

/// A datatype that may be used to move data.
#[inline]
pub fn committed(handle: DatatypeHandle) -> Result<Ref<Type>> {
    let datatype = get(handle)?;
    ensure(datatype.committed.load(Ordering::Relaxed), ERR_TYPE, || format!("datatype {handle} is not committed"))?;
    Ok(datatype)
}
