//! When the process joins its job and leaves it: `MPI_Init`, `MPI_Finalize`, `MPI_Abort`, and the count of sessions.

use std::io::Write;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Mutex, OnceLock};

use ringmesh_engine::{Call, Engine};

use crate::abi::*;
use crate::errors::{Error, Result, ensure};
use crate::objects::lock;
use crate::{comm, dynamic, objects, p2p, request, tools};

const NOT_STARTED: u8 = 0;
const RUNNING: u8 = 1;
const FINALIZED: u8 = 2;

/// It is running while `MPI_Init` or a session is in force.
static PHASE: AtomicU8 = AtomicU8::new(NOT_STARTED);
/// The same for `MPI_Init` alone.
static WORLD_PHASE: AtomicU8 = AtomicU8::new(NOT_STARTED);
static PROCESS: OnceLock<Process> = OnceLock::new();
static WORLD: OnceLock<World> = OnceLock::new();
/// It is held while any of the above changes.
static USERS: Mutex<Users> = Mutex::new(Users { sessions: 0, ends_at_exit: false, thread_level: THREAD_MULTIPLE });

struct Process {
    engine: Engine,
    /// A forked child has another.
    id: u32,
}

/// What `MPI_Init` has fixed.
struct World {
    thread_level: i32,
    main_thread: libc::pthread_t,
}

struct Users {
    sessions: usize,
    /// A program that has had a session may open another at any time, so it stays in its job until it exits.
    ends_at_exit: bool,
    /// What the engine and the tables are prepared for.
    thread_level: i32,
}

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
}

/// Whether `MPI_Init` or a session is in force.
#[inline(always)]
pub fn is_running() -> bool {
    // Acquire pairs with the Release in `publish_phase`, which publishes the engine.
    PHASE.load(Ordering::Acquire) == RUNNING
}

#[inline(always)]
pub fn ensure_running() -> Result<()> {
    if is_running() { Ok(()) } else { Err(not_running(PHASE.load(Ordering::Relaxed))) }
}

#[cold]
fn not_running(phase: u8) -> Error {
    let when = match (phase, WORLD_PHASE.load(Ordering::Relaxed)) {
        (NOT_STARTED, _) => "before MPI_Init",
        (_, NOT_STARTED) => "after the last MPI_Session_finalize",
        _ => "after MPI_Finalize",
    };
    Error::new(ERR_OTHER, format!("called {when}"))
}

fn world() -> Result<&'static World> {
    WORLD.get().ok_or_else(|| not_running(NOT_STARTED))
}

/// The engine, for code that holds a communicator or a request and so runs after `MPI_Init`.
#[inline(always)]
pub fn engine() -> &'static Engine {
    &PROCESS.get().expect("an object exists, so MPI_Init was called").engine
}

/// The engine, if MPI has ever run.
pub fn started_engine() -> Option<&'static Engine> {
    PROCESS.get().map(|process| &process.engine)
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

/// Joins the job, unless the process has.
fn join(call: Call) -> Result<()> {
    if PROCESS.get().is_none() {
        let engine = Engine::with_settings(tools::control::settings()?)?;
        if engine.launched() || engine.size() > 1 {
            buffer_stdout_by_line();
        }
        comm::create_predefined(&engine, call)?;
        PROCESS.get_or_init(|| Process { engine, id: std::process::id() });
    }
    Ok(())
}

fn publish_phase(users: &Users) {
    let is_running = users.sessions > 0 || WORLD_PHASE.load(Ordering::Relaxed) == RUNNING;
    PHASE.store(if is_running { RUNNING } else { FINALIZED }, Ordering::Release);
}

fn leave(call: Call) -> Result<()> {
    dynamic::ports::close_all();
    Ok(engine().finalize(call)?)
}

extern "C" fn leave_at_exit() {
    if !is_running()
        && PROCESS.get().is_some_and(|process| process.id == std::process::id())
        && let Err(error) = leave(Call::named("MPI_Session_finalize"))
    {
        warn(error.message());
        // SAFETY: flushing all streams and `_exit` have no precondition.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(1)
        }
    }
}

/// Counts a session, and returns its thread level.
pub fn open_session(required: Option<i32>, call: Call) -> Result<i32> {
    let mut users = lock(&USERS);
    ensure(users.ends_at_exit || WORLD_PHASE.load(Ordering::Relaxed) != FINALIZED, ERR_OTHER, || {
        "called after MPI_Finalize, by which the process has left its job; open a first session before that".to_owned()
    })?;
    join(call)?;
    if !std::mem::replace(&mut users.ends_at_exit, true) {
        // SAFETY: the handler is a function of this library, and the C library runs it before unloading that.
        unsafe { libc::atexit(leave_at_exit) };
    }
    let is_only_caller = users.thread_level <= THREAD_FUNNELED && world()?.main_thread == this_thread();
    if is_only_caller && required.is_some_and(|level| level > users.thread_level) {
        engine().allow_many_callers();
        // SAFETY: at this level only the main thread makes calls, and this is that thread.
        unsafe { objects::allow_many_callers() };
        users.thread_level = THREAD_MULTIPLE;
    }
    users.sessions += 1;
    publish_phase(&users);
    Ok(required.unwrap_or(THREAD_MULTIPLE).min(users.thread_level))
}

pub fn close_session(call: Call) -> Result<()> {
    let is_last = lock(&USERS).sessions == 1 && WORLD_PHASE.load(Ordering::Relaxed) != RUNNING;
    let settled = if is_last { settle(call) } else { Ok(()) };
    let mut users = lock(&USERS);
    users.sessions -= 1;
    publish_phase(&users);
    settled
}

/// Lets go of all the program's buffers.
fn settle(call: Call) -> Result<()> {
    p2p::buffered::buffer_flush(call)?;
    engine().wait_for_detached_sends(call);
    request::abandoned::release_ended()
}

fn start(thread_level: i32) -> Result<()> {
    let mut users = lock(&USERS);
    ensure(WORLD.get().is_none(), ERR_OTHER, || "MPI has been initialized before".to_owned())?;
    join(Call::named("MPI_Init"))?;
    if thread_level < THREAD_MULTIPLE && !users.ends_at_exit {
        engine().promise_one_caller();
        // SAFETY: this is what the program promised by its thread level.
        unsafe { objects::promise_one_caller() };
        users.thread_level = thread_level;
    }
    WORLD.get_or_init(|| World { thread_level, main_thread: this_thread() });
    WORLD_PHASE.store(RUNNING, Ordering::Release);
    publish_phase(&users);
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
    match WORLD_PHASE.load(Ordering::Acquire) {
        RUNNING => {}
        phase => return Err(not_running(phase)),
    }
    // The standard deletes the attributes of MPI_COMM_SELF first, while all of MPI still works.
    for handle in [COMM_SELF, COMM_WORLD] {
        let comm = comm::get(handle)?;
        comm.attributes.clear(handle)?;
    }
    p2p::buffered::buffer_flush(call)?;
    let world = comm::get(COMM_WORLD)?;
    let outlives_failures = engine().launch().keep_going || world.errors.returns();
    match world.engine.final_barrier(call).map_err(Error::from) {
        Err(error) if error.code() == MPIX_ERR_REVOKED || (outlives_failures && error.is_failure_of_peers()) => {}
        outcome => outcome?,
    }
    settle(call)?;
    let users = lock(&USERS);
    if !users.ends_at_exit {
        leave(call)?;
    }
    WORLD_PHASE.store(FINALIZED, Ordering::Release);
    publish_phase(&users);
    Ok(())
}

pub fn initialized(flag: Out<i32>) -> Result<()> {
    flag.set((WORLD_PHASE.load(Ordering::Acquire) != NOT_STARTED).into());
    Ok(())
}

pub fn finalized(flag: Out<i32>) -> Result<()> {
    flag.set((WORLD_PHASE.load(Ordering::Acquire) == FINALIZED).into());
    Ok(())
}

pub fn query_thread(provided: Out<i32>) -> Result<()> {
    provided.set(world()?.thread_level);
    Ok(())
}

pub fn is_thread_main(flag: Out<i32>) -> Result<()> {
    flag.set((world()?.main_thread == this_thread()).into());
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
