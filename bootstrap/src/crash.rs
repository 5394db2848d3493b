//! Prints a backtrace when a rank crashes, and then lets it die as it would have.
//!
//! Finding names and lines allocates, which a crashed process cannot be trusted with. So a copy of the process does it,
//! under a time limit. If that fails, the addresses are printed alone.

use std::backtrace::Backtrace;
use std::ffi::{CStr, c_int, c_void};
use std::fmt::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, ptr};

use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};

const SIGNALS: [Signal; 5] = [Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGILL, Signal::SIGFPE, Signal::SIGABRT];
/// The handler's own stack, which a stack overflow needs. It takes no memory until then.
const STACK_BYTES: usize = 512 << 10;
const MOST_FRAMES: usize = 64;
/// Seconds: for the copy to show that it can allocate, and for all its work.
const ALLOCATION_TIME: u32 = 1;
const PRINTING_TIME: u32 = 10;

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

struct Installed {
    /// `ringmesh: rank 3 on b crashed`.
    heading: String,
    /// The handler with which Rust's runtime recognises a stack overflow.
    rust_runtime: Option<Handler>,
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();

/// Takes the crash signals for which the program has no handler.
pub(crate) fn install(rank: u32) {
    let heading = format!("ringmesh: rank {rank} on {} crashed", crate::host_name());
    if INSTALLED.set(Installed { heading, rust_runtime: rust_runtime_handler() }).is_err() {
        return;
    }
    let is_rusts = |handler| INSTALLED.get().and_then(|it| it.rust_runtime).is_some_and(|it| it as usize == handler);
    let action = SigAction::new(SigHandler::SigAction(on_crash), SaFlags::SA_ONSTACK, SigSet::all());
    for signal in SIGNALS
        .into_iter()
        .filter(|&it| handler_of(it).sa_sigaction == libc::SIG_DFL || is_rusts(handler_of(it).sa_sigaction))
    {
        // SAFETY: in this process the handler makes only system calls.
        let _ = unsafe { sigaction(signal, &action) };
    }
    // SAFETY: the new stack is a fresh mapping that is never removed, and all zeroes is a valid `stack_t`.
    unsafe {
        let mut stack: libc::stack_t = mem::zeroed();
        if libc::sigaltstack(ptr::null(), &mut stack) == 0 && stack.ss_size < STACK_BYTES {
            let (access, kind) =
                (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK);
            let start = libc::mmap(ptr::null_mut(), STACK_BYTES, access, kind, -1, 0);
            if start != libc::MAP_FAILED {
                libc::sigaltstack(&libc::stack_t { ss_sp: start, ss_flags: 0, ss_size: STACK_BYTES }, ptr::null_mut());
            }
        }
    }
}

fn handler_of(signal: Signal) -> libc::sigaction {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only writes to it.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(signal as c_int, ptr::null(), &mut current);
        current
    }
}

/// A Rust program always has a handler: one function for SIGSEGV and SIGBUS, in the same file as this code.
fn rust_runtime_handler() -> Option<Handler> {
    let (action, flags) = (handler_of(Signal::SIGSEGV), libc::SA_SIGINFO | libc::SA_ONSTACK);
    let file_of = |address| locate(address).map(|place| place.dli_fbase);
    let fits = action.sa_flags & flags == flags
        && action.sa_sigaction == handler_of(Signal::SIGBUS).sa_sigaction
        && file_of(action.sa_sigaction).is_some_and(|file| Some(file) == file_of(on_crash as Handler as usize));
    // SAFETY: with `SA_SIGINFO` a handler has this type, and this one lies in a loaded file.
    fits.then(|| unsafe { mem::transmute::<usize, Handler>(action.sa_sigaction) })
}

extern "C" fn on_crash(number: c_int, details: *mut libc::siginfo_t, context: *mut c_void) {
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    let (Some(installed), Ok(signal)) = (INSTALLED.get(), Signal::try_from(number)) else { return };
    if let (Some(theirs), Signal::SIGSEGV | Signal::SIGBUS) = (installed.rust_runtime, signal) {
        // Rust's runtime gives the signal back unless it is a stack overflow. One that keeps it is the program's own.
        theirs(number, details, context);
        if handler_of(signal).sa_sigaction != libc::SIG_DFL {
            return;
        }
    }
    if IS_TAKEN.swap(true, Ordering::Relaxed) {
        // Another thread is printing, and will end the process.
        nix::unistd::sleep(PRINTING_TIME);
    } else if !print_from_copy(&installed.heading, signal) {
        print_addresses(&installed.heading, signal);
    }
    restore_default(signal);
    let _ = raise(signal);
}

/// Returns whether it has worked.
fn print_from_copy(heading: &str, signal: Signal) -> bool {
    // SAFETY: unlike `fork`, the bare call takes no lock. The copy only prints and exits, and its death harms nothing.
    // It is made with no exit signal, so the program's own handling of children never sees it.
    unsafe {
        let copy = libc::syscall(libc::SYS_clone, 0usize, 0usize, 0usize, 0usize, 0usize) as libc::pid_t;
        if copy == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0usize);
            restore_default(Signal::SIGALRM);
            let _ = SigSet::from(Signal::SIGALRM).thread_unblock();
            libc::alarm(ALLOCATION_TIME);
            drop(std::hint::black_box(vec![0u8; 4096]));
            libc::alarm(PRINTING_TIME);
            let frames = frames(&format!("{:#}", Backtrace::force_capture()));
            write_error(&format!("{heading} with {signal}:\n{frames}"));
            libc::_exit(0);
        }
        let mut status = 1;
        copy > 0 && libc::waitpid(copy, &mut status, libc::__WALL) == copy && status == 0
    }
}

/// Rewrites the standard library's text, in which a frame is `  3: 0x55d0 - name` and perhaps a line `at file:line`.
fn frames(backtrace: &str) -> String {
    let mut frames: Vec<(usize, &str, Option<&str>)> = Vec::new();
    for line in backtrace.lines().map(str::trim) {
        if let Some(source) = line.strip_prefix("at ") {
            frames.last_mut().into_iter().for_each(|frame| frame.2 = Some(source));
        } else if let Some((address, name)) = line.split_once("0x").and_then(|(_, rest)| rest.split_once(" - ")) {
            frames.push((usize::from_str_radix(address, 16).unwrap_or(0), name, None));
        }
    }
    // Our own frames, and the one through which the kernel calls a handler.
    let ours = frames.iter().rposition(|(_, name, _)| name.contains("crash::on_crash")).map_or(0, |last| last + 2);
    let mut text = String::new();
    for (index, &(address, name, source)) in
        frames.iter().skip(ours).filter(|frame| frame.0 != 0).take(MOST_FRAMES).enumerate()
    {
        let place = source.map(|source| format!("at {source}")).or_else(|| file_and_offset(address));
        let _ = writeln!(text, "  #{index:<2} {name} {}", place.unwrap_or_default());
    }
    text
}

/// In the form that `addr2line` takes.
fn file_and_offset(address: usize) -> Option<String> {
    let place = locate(address).filter(|place| !place.dli_fname.is_null())?;
    // SAFETY: the dynamic linker keeps this string while the file is loaded.
    let file = unsafe { CStr::from_ptr(place.dli_fname) }.to_string_lossy();
    Some(format!("in {file}+{:#x}", address - place.dli_fbase as usize))
}

fn locate(address: usize) -> Option<libc::Dl_info> {
    // SAFETY: all zeroes is a valid `Dl_info`, and the call only compares the address.
    unsafe {
        let mut place: libc::Dl_info = mem::zeroed();
        (libc::dladdr(address as *const c_void, &mut place) != 0).then_some(place)
    }
}

/// Allocates nothing.
fn print_addresses(heading: &str, signal: Signal) {
    unsafe extern "C" {
        fn _Unwind_Backtrace(step: extern "C" fn(*mut c_void, *mut c_void) -> c_int, state: *mut c_void) -> c_int;
        fn _Unwind_GetIP(frame: *mut c_void) -> *mut c_void;
        fn backtrace_symbols_fd(addresses: *const *mut c_void, count: c_int, descriptor: c_int);
    }
    extern "C" fn print(frame: *mut c_void, count: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes its own frame, and the counter below.
        unsafe {
            backtrace_symbols_fd(&_Unwind_GetIP(frame), 1, libc::STDERR_FILENO);
            *count.cast::<usize>() += 1;
            c_int::from(*count.cast::<usize>() >= MOST_FRAMES)
        }
    }
    [heading, " with ", signal.as_str(), ":\n"].into_iter().for_each(write_error);
    let mut count = 0usize;
    // SAFETY: the counter outlives the call.
    unsafe { _Unwind_Backtrace(print, (&raw mut count).cast()) };
}

fn restore_default(signal: Signal) {
    // SAFETY: the default action runs no code of ours.
    let _ = unsafe { nix::sys::signal::signal(signal, SigHandler::SigDfl) };
}

/// Without the lock of `std::io::stderr`, which the crashed thread may hold.
fn write_error(text: &str) {
    // SAFETY: the call reads only the string.
    unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
}
