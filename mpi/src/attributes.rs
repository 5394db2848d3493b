//! Attributes: values that a program caches on communicators, datatypes and windows.
//!
//! No lock is held during a callback, which may call MPI on the same object.

use std::sync::{Arc, Mutex};

use crate::abi::callback::{CopyAttribute, DeleteAttribute};
use crate::abi::*;
use crate::errors::{Error, Result};
use crate::objects::{Registry, lock};

/// The ABI keeps the numbers below this one for predefined keys.
const FIRST_KEY: i32 = 0x1_0000;

static KEYS: Registry<Key> = Registry::new(FIRST_KEY..i32::MAX);

struct Key {
    number: i32,
    /// The kind of object that it was made for.
    tag: u32,
    copy: Callback<CopyAttribute>,
    delete: Callback<DeleteAttribute>,
    state: usize,
}

fn key<K: Kind>(number: i32) -> Result<Arc<Key>> {
    let invalid = || Error::new(ERR_KEYVAL, format!("{number} is not a key that the program made for a {}", K::NOUN));
    KEYS.get(number).filter(|key| key.tag == K::TAG).ok_or_else(invalid)
}

/// `MPI_Comm_create_keyval` and its like, for objects of kind `K`.
pub fn create_keyval<K: Kind>(
    copy: Callback<CopyAttribute>,
    delete: Callback<DeleteAttribute>,
    keyval: Out<i32>,
    state: Address,
) -> Result<()> {
    keyval.set(KEYS.insert(|number| Key { number, tag: K::TAG, copy, delete, state: state.value() })?);
    Ok(())
}

/// The key lives on while attributes use it.
pub fn free_keyval<K: Kind>(keyval: Out<i32>) -> Result<()> {
    KEYS.release(key::<K>(keyval.get())?.number);
    keyval.set(KEYVAL_INVALID);
    Ok(())
}

/// Hands the result of a look-up to the caller of `MPI_Comm_get_attr` or its like.
pub fn answer(found: Option<usize>, value: Address, flag: Out<i32>) -> Result<()> {
    let variable = value.pointer_variable()?;
    flag.set(found.is_some().into());
    found.inspect(|&found| variable.set(found));
    Ok(())
}

/// The attributes of one object, in the order in which they were set.
#[derive(Default)]
pub struct Attributes(Mutex<Vec<(Arc<Key>, usize)>>);

impl Attributes {
    fn value(&self, key: &Key) -> Option<usize> {
        lock(&self.0).iter().find(|(known, _)| known.number == key.number).map(|(_, value)| *value)
    }

    /// The attribute stays if its callback fails.
    fn remove(&self, owner: usize, key: &Key) -> Result<()> {
        if let Some(value) = self.value(key) {
            key.delete.call(owner, key.number, value, key.state)?;
            lock(&self.0).retain(|(known, _)| known.number != key.number);
        }
        Ok(())
    }

    pub fn get<K: Kind>(&self, keyval: i32) -> Result<Option<usize>> {
        Ok(self.value(&*key::<K>(keyval)?))
    }

    pub fn set<K: Kind>(&self, owner: Handle<K>, keyval: i32, value: Address) -> Result<()> {
        let key = key::<K>(keyval)?;
        self.remove(owner.value(), &key)?;
        lock(&self.0).push((key, value.value()));
        Ok(())
    }

    pub fn delete<K: Kind>(&self, owner: Handle<K>, keyval: i32) -> Result<()> {
        self.remove(owner.value(), &*key::<K>(keyval)?)
    }

    /// Deletes all, the latest first.
    pub fn clear<K: Kind>(&self, owner: Handle<K>) -> Result<()> {
        let latest = || lock(&self.0).last().map(|(key, _)| key.clone());
        while let Some(key) = latest() {
            self.remove(owner.value(), &key)?;
        }
        Ok(())
    }

    /// Gives a duplicate of `owner` the attributes whose copy functions want that.
    pub fn copy_to<K: Kind>(&self, owner: Handle<K>, duplicate: &Attributes) -> Result<()> {
        let attributes = lock(&self.0).clone();
        for (key, value) in attributes {
            if let Some(copy) = key.copy.call(owner.value(), key.number, key.state, value)? {
                lock(&duplicate.0).push((key, copy));
            }
        }
        Ok(())
    }
}
