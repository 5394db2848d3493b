//! How a window ends. Its elements must outlive the last access by any rank.

use std::time::{Duration, Instant};
use std::{ptr, slice, thread};

use super::Window;
use crate::{Error, ErrorKind, Receivable, Result};
use ringmesh_engine::Call;
use ringmesh_engine::window as engine;

/// How long a drop waits for the other ranks. It cannot wait for good: this rank may be on its way out with an error,
/// while they wait for it elsewhere.
const DROP_WAIT: Duration = Duration::from_millis(200);
const POLL_INTERVAL: Duration = Duration::from_micros(200);

/// A window that is served, with the elements that it was made over.
pub(super) struct Open<T> {
    pub engine: engine::Window,
    pub elements: Option<Vec<T>>,
}

impl<T> Drop for Open<T> {
    fn drop(&mut self) {
        self.engine.close();
    }
}

/// Fails a window here without telling the others, so that the panic is the first thing that the job hears of.
pub(super) fn abandon(window: &engine::Window) {
    window.comm().abandon(Error::new(ErrorKind::Aborted, "this rank has panicked while it used the window"));
}

impl<T: Receivable> Window<T> {
    /// Waits until all ranks have done with the window, and frees it. Unlike a drop, it tells of a failure.
    ///
    /// MPI: `MPI_Win_free`.
    #[track_caller]
    pub fn free(mut self) -> Result<()> {
        self.end(Call::here("free")).map(drop)
    }

    /// Like [`free`](Self::free), and returns this rank's elements.
    ///
    /// MPI: `MPI_Win_free`.
    #[track_caller]
    pub fn into_vec(mut self) -> Result<Vec<T>> {
        let len = self.len_of(self.communicator.rank()).unwrap_or(0);
        let mut open = self.end(Call::here("into_vec"))?;
        let address = open.engine.extent(self.communicator.comm().rank()).and_then(|extent| extent.mapped_at);
        let copy = |address| {
            // SAFETY: the engine keeps its memory, aligned for `T`, until it is dropped; no rank writes it any more.
            unsafe { slice::from_raw_parts(ptr::with_exposed_provenance::<T>(address), len) }.to_vec()
        };
        Ok(open.elements.take().or_else(|| address.map(copy)).unwrap_or_default())
    }

    fn end(&mut self, call: Call) -> Result<Open<T>> {
        let open = self.open.take().expect("a window ends once");
        open.engine.free(call).map(|()| open)
    }
}

impl<T: Receivable> Drop for Window<T> {
    fn drop(&mut self) {
        let Some(open) = self.open.take() else { return };
        if thread::panicking() {
            return abandon(&open.engine);
        }
        // A window that has failed is served no more.
        let Ok(request) = open.engine.start_free(Call::named("the drop of a window")) else { return };
        let (engine, since) = (self.communicator.comm().engine(), Instant::now());
        while engine.test(request).is_none() {
            match since.elapsed() {
                waited if waited < POLL_INTERVAL => thread::yield_now(),
                waited if waited < DROP_WAIT => {
                    engine.hand_over();
                    thread::sleep(POLL_INTERVAL.max(waited / 8));
                }
                _ => return self.communicator.membership().keep_until_done(request, Box::new(open)),
            }
        }
    }
}
