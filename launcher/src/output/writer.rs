//! Writes to one of our own output streams from a thread, so that a slow reader never stalls the launcher.

use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;

use crate::system::Watch;

/// The loop is woken when the backlog falls to this, and when it is gone.
pub(super) const LOW_WATER: usize = 1 << 20;

#[derive(Default)]
struct Shared {
    backlog: AtomicUsize,
    failure: OnceLock<io::Error>,
}

pub(super) struct Writer {
    queue: mpsc::Sender<Vec<u8>>,
    shared: Arc<Shared>,
}

impl Writer {
    /// `wake` gets a byte whenever the backlog or the failure is worth a look.
    pub(super) fn start(sink: File, wake: Arc<PipeWriter>) -> io::Result<Writer> {
        let (queue, chunks) = mpsc::channel::<Vec<u8>>();
        let shared = Arc::new(Shared::default());
        let state = shared.clone();
        thread::Builder::new().name("output".to_owned()).spawn(move || {
            for chunk in chunks {
                let failed = state.failure.get().is_none()
                    && write_all(&sink, &chunk).is_err_and(|error| state.failure.set(error).is_ok());
                // Release: whoever sees no backlog, in `backlog`, also sees the failure.
                let before = state.backlog.fetch_sub(chunk.len(), Ordering::Release);
                let after = before - chunk.len();
                if failed || after == 0 || (before > LOW_WATER && after <= LOW_WATER) {
                    let _ = (&*wake).write(&[0]);
                }
            }
        })?;
        Ok(Writer { queue, shared })
    }

    pub(super) fn write(&self, chunk: Vec<u8>) {
        self.shared.backlog.fetch_add(chunk.len(), Ordering::Relaxed);
        let _ = self.queue.send(chunk);
    }

    pub(super) fn backlog(&self) -> usize {
        self.shared.backlog.load(Ordering::Acquire)
    }

    pub(super) fn failure(&self) -> Option<&io::Error> {
        self.shared.failure.get()
    }
}

/// Whoever shares the stream with us may have made it nonblocking.
fn write_all(mut sink: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match sink.write(bytes) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(count) => bytes = &bytes[count..],
            Err(error) if crate::system::is_transient(&error) => {
                let mut watch = Watch::new();
                watch.writable(sink, ());
                watch.wait().map_err(io::Error::other)?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
