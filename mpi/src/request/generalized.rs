//! Requests for operations that the program carries out itself.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use ringmesh_engine::{Call, Request};

use super::{Activity, Entry, Operation, REQUESTS, Signal, abandoned, inspect};
use crate::abi::callback::{CancelRequest, FreeRequest, QueryRequest};
use crate::abi::*;
use crate::errors::{Blame, Error, Result, ensure};
use crate::objects::lock;

/// Those that the program has yet to complete, which it may do through a handle that it has freed.
static OPEN: Mutex<BTreeMap<usize, Arc<Generalized>>> = Mutex::new(BTreeMap::new());

pub(super) struct Generalized {
    query: Callback<QueryRequest>,
    free: Callback<FreeRequest>,
    cancel: Callback<CancelRequest>,
    state: usize,
    completed: AtomicBool,
    end: Signal,
}

impl Operation for Generalized {
    fn blocker(&self) -> Option<Request> {
        self.end.blocker()
    }

    fn report(&self, status: StatusOut) -> Result<()> {
        self.query.call(self.state, status)
    }

    fn release(&self) -> Result<()> {
        self.free.call(self.state)
    }

    fn cancel(&self) -> Result<()> {
        self.cancel.call(self.state, self.completed.load(Ordering::Acquire))
    }
}

pub fn grequest_start(
    query: Callback<QueryRequest>,
    free: Callback<FreeRequest>,
    cancel: Callback<CancelRequest>,
    state: Address,
    request: Out<RequestHandle>,
    call: Call,
) -> Result<()> {
    let (state, end) = (state.value(), Signal::new(call)?);
    let operation = Arc::new(Generalized { query, free, cancel, state, completed: false.into(), end });
    let entry = Entry { activity: Activity::Other(operation.clone()), blame: Blame::Nothing, restart: None };
    let mut open = lock(&OPEN);
    let handle = REQUESTS.write(|slots| slots.insert_fresh(entry, |handle| open.contains_key(&handle.value())))?;
    open.insert(handle.value(), operation);
    request.set(handle);
    Ok(())
}

pub fn grequest_complete(request: RequestHandle) -> Result<()> {
    let found = lock(&OPEN).remove(&request.value());
    let Some(operation) = found else {
        let is_generalized = inspect(request)?.0.downcast::<Generalized>().is_some();
        ensure(is_generalized, ERR_REQUEST, || format!("{request} is not a generalized request"))?;
        return Err(Error::new(ERR_REQUEST, format!("request {request} has been completed before")));
    };
    operation.completed.store(true, Ordering::Release);
    operation.end.raise()?;
    abandoned::release(&operation)
}
