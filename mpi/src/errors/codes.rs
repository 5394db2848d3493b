//! Error classes, codes and their strings.
//!
//! The library's own codes are the bare classes, because many programs compare a code with a class. The string of a
//! class is that of the thread's latest error of that class, which names the call and the bad value.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};

use super::{Error, Result, ensure};
use crate::abi::*;
use crate::objects::lock;

/// A class or code that the program added. A class is its own class.
struct Added {
    class: i32,
    string: Option<Vec<u8>>,
}

static ADDED: Mutex<BTreeMap<i32, Added>> = Mutex::new(BTreeMap::new());
/// The value of the attribute `MPI_LASTUSEDCODE`.
pub static LAST_USED: AtomicI32 = AtomicI32::new(ERR_LASTCODE);

thread_local! {
    static LATEST: RefCell<BTreeMap<i32, String>> = const { RefCell::new(BTreeMap::new()) };
}

fn predefined(code: i32) -> Option<&'static str> {
    ERROR_NAMES.iter().find(|(value, _)| *value == code).map(|(_, name)| *name)
}

pub(super) fn describe(code: i32) -> String {
    let added = || Some(String::from_utf8_lossy(lock(&ADDED).get(&code)?.string.as_ref()?).into_owned());
    predefined(code).map(str::to_owned).or_else(added).unwrap_or_else(|| format!("error code {code}"))
}

pub(super) fn remember(code: i32, report: &str) {
    // A call from an exit handler may find the thread's storage gone; the string is then the plain one.
    let _ = LATEST.try_with(|latest| latest.borrow_mut().insert(code, report.to_owned()));
}

fn unknown(code: i32) -> Error {
    Error::new(ERR_ARG, format!("{code} is not an error code"))
}

fn not_added(code: i32) -> Error {
    Error::new(ERR_ARG, format!("{code} is not an error code that the program added"))
}

fn class_of(code: i32) -> Result<i32> {
    let added = || Some(lock(&ADDED).get(&code)?.class);
    predefined(code).map(|_| code).or_else(added).ok_or_else(|| unknown(code))
}

pub fn error_class(code: i32, class: Out<i32>) -> Result<()> {
    class.set(class_of(code)?);
    Ok(())
}

pub fn error_string(code: i32, string: TextOut, length: Out<i32>) -> Result<()> {
    let text = match predefined(code) {
        Some(name) => {
            let latest = LATEST.try_with(|latest| latest.borrow().get(&code).cloned());
            latest.ok().flatten().unwrap_or_else(|| name.to_owned()).into_bytes()
        }
        None => lock(&ADDED).get(&code).ok_or_else(|| unknown(code))?.string.clone().unwrap_or_default(),
    };
    length.set(string.write(text, MAX_ERROR_STRING as usize)?);
    Ok(())
}

fn add(class: Option<i32>) -> i32 {
    let code = LAST_USED.fetch_add(1, Ordering::Relaxed) + 1;
    lock(&ADDED).insert(code, Added { class: class.unwrap_or(code), string: None });
    code
}

pub fn add_error_class(class: Out<i32>) -> Result<()> {
    class.set(add(None));
    Ok(())
}

pub fn add_error_code(class: i32, code: Out<i32>) -> Result<()> {
    ensure(class_of(class)? == class, ERR_ARG, || format!("{class} is an error code, not a class"))?;
    code.set(add(Some(class)));
    Ok(())
}

pub fn add_error_string(code: i32, string: Text) -> Result<()> {
    lock(&ADDED).get_mut(&code).ok_or_else(|| not_added(code))?.string = Some(string.bytes()?.to_vec());
    Ok(())
}

pub fn remove_error_string(code: i32) -> Result<()> {
    let removed = lock(&ADDED).get_mut(&code).ok_or_else(|| not_added(code))?.string.take();
    ensure(removed.is_some(), ERR_ARG, || format!("error code {code} has no string"))
}

fn remove(code: i32, as_class: bool) -> Result<()> {
    let mut added = lock(&ADDED);
    let entry = added.get(&code).ok_or_else(|| not_added(code))?;
    let noun = if as_class { "class" } else { "code" };
    ensure((entry.class == code) == as_class, ERR_ARG, || format!("{code} was not added as an error {noun}"))?;
    ensure(entry.string.is_none(), ERR_ARG, || format!("error {noun} {code} still has a string"))?;
    let has_codes = added.iter().any(|(&other, entry)| other != code && entry.class == code);
    ensure(!has_codes, ERR_ARG, || format!("error class {code} still has codes"))?;
    added.remove(&code);
    Ok(())
}

pub fn remove_error_class(class: i32) -> Result<()> {
    remove(class, true)
}

pub fn remove_error_code(code: i32) -> Result<()> {
    remove(code, false)
}
