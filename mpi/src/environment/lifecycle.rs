//! `MPI_Init`, `MPI_Finalize` and `MPI_Abort`.

use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};

use ringmesh_engine::{Call, Collective, Engine};

use crate::abi::*;
use crate::errors::{Error, Result, ensure};
use crate::{comm, objects, p2p, request};

const NOT_STARTED: u8 = 0;
const RUNNING: u8 = 1;
const FINALIZED: u8 = 2;

static PHASE: AtomicU8 = AtomicU8::new(NOT_STARTED);
static PROCESS: OnceLock<Process> = OnceLock::new();

struct Process {
    engine: Engine,
    thread_level: i32,
    main_thread: libc::pthread_t,
}

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
}

/// Whether MPI has been initialized and not yet finalized.
#[inline(always)]
pub fn is_running() -> bool {
    // Acquire pairs with the Release in `start`, which publishes the engine.
    PHASE.load(Ordering::Acquire) == RUNNING
}

#[inline(always)]
pub fn ensure_running() -> Result<()> {
    if is_running() { Ok(()) } else { Err(not_running(PHASE.load(Ordering::Relaxed))) }
}

#[cold]
fn not_running(phase: u8) -> Error {
    let when = if phase == NOT_STARTED { "before MPI_Init" } else { "after MPI_Finalize" };
    Error::new(ERR_OTHER, format!("called {when}"))
}

#[inline(always)]
fn process() -> Result<&'static Process> {
    PROCESS.get().ok_or_else(|| not_running(NOT_STARTED))
}

/// The engine, for code that holds a communicator or a request and so runs after `MPI_Init`.
#[inline(always)]
pub fn engine() -> &'static Engine {
    &PROCESS.get().expect("an object exists, so MPI_Init was called").engine
}

/// The engine, if MPI is running.
pub fn running_engine() -> Result<&'static Engine> {
    ensure_running().map(|()| engine())
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

/// Under a launcher C's `stdout` is a pipe, whose buffer would take finished lines with it in a crash.
fn buffer_stdout_by_line() {
    // SAFETY: `stdout` is the C library's stream, and no buffer of ours is handed to it.
    unsafe {
        let unbuffered = __fbufsize(stdout) == 1;
        if !unbuffered {
            libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0);
            libc::fflush(stdout);
        }
    }
}

fn start(thread_level: i32) -> Result<()> {
    ensure(PROCESS.get().is_none(), ERR_OTHER, || "MPI has been initialized before".to_owned())?;
    let engine = Engine::from_environment()?;
    if engine.launched() || engine.size() > 1 {
        buffer_stdout_by_line();
    }
    if thread_level < THREAD_MULTIPLE {
        engine.promise_one_caller();
        // SAFETY: this is what the program promised by its thread level.
        unsafe { objects::promise_one_caller() };
    }
    comm::create_predefined(&engine);
    PROCESS.get_or_init(|| Process { engine, thread_level, main_thread: this_thread() });
    PHASE.store(RUNNING, Ordering::Release);
    Ok(())
}

pub fn init(_argc: ArrayOut<i32>, _argv: Strings) -> Result<()> {
    start(THREAD_SINGLE)
}

pub fn init_thread(_argc: ArrayOut<i32>, _argv: Strings, required: i32, provided: Out<i32>) -> Result<()> {
    let known = [THREAD_SINGLE, THREAD_FUNNELED, THREAD_SERIALIZED, THREAD_MULTIPLE].contains(&required);
    // A program that passes the number of another MPI's level gets the one that is safe for all.
    let level = if known { required } else { THREAD_MULTIPLE };
    start(level)?;
    provided.set(level);
    Ok(())
}

pub fn finalize(call: Call) -> Result<()> {
    // The standard deletes the attributes of MPI_COMM_SELF first, while all of MPI still works.
    for handle in [COMM_SELF, COMM_WORLD] {
        let comm = comm::get(handle)?;
        comm.attributes.clear(handle)?;
    }
    p2p::buffered::buffer_flush(call)?;
    let world = comm::get(COMM_WORLD)?;
    world.engine.run(call, &Collective::FinalBarrier)?;
    request::release_abandoned()?;
    engine().finalize(call)?;
    PHASE.store(FINALIZED, Ordering::Release);
    Ok(())
}

pub fn initialized(flag: Out<i32>) -> Result<()> {
    flag.set((PHASE.load(Ordering::Acquire) != NOT_STARTED).into());
    Ok(())
}

pub fn finalized(flag: Out<i32>) -> Result<()> {
    flag.set((PHASE.load(Ordering::Acquire) == FINALIZED).into());
    Ok(())
}

pub fn query_thread(provided: Out<i32>) -> Result<()> {
    provided.set(process()?.thread_level);
    Ok(())
}

pub fn is_thread_main(flag: Out<i32>) -> Result<()> {
    flag.set((process()?.main_thread == this_thread()).into());
    Ok(())
}

pub fn abort(_comm: CommHandle, code: i32) -> Result<()> {
    abort_job(code, &format!("MPI_Abort was called with error code {code}"))
}

/// Ends every process of the job; outside `MPI_Init` and `MPI_Finalize`, this one, which its launcher notices.
pub fn abort_job(status: i32, message: &str) -> ! {
    // SAFETY: `stdout` is the C library's stream.
    unsafe { libc::fflush(stdout) };
    if let Ok(engine) = running_engine() {
        engine.abort_job(status, message)
    }
    warn(message);
    // SAFETY: it has no preconditions. Exit handlers are skipped, because they may call MPI again.
    unsafe { libc::_exit(status) }
}

/// Prints one line on stderr, if that is still open.
pub fn warn(message: &str) {
    let _ = std::io::stderr().write_all(format!("ringmesh: {message}\n").as_bytes());
}
