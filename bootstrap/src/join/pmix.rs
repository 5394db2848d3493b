//! A client of PMIx, for `srun --mpi=pmix` and Open MPI's `mpirun`. It only carries the unique id.
//!
//! PMIx fixes an ABI and not a protocol, so the host's own library is loaded, and only when such a launcher is found.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::{fs, mem, ptr};

use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow};

use super::{Ticket, check_place};
use crate::{Error, Result, Settings, UniqueId, settings};

const LIBRARY: &CStr = c"libpmix.so.2";
const KEY: &CStr = c"ringmesh.id";

const ALL_RANKS: u32 = u32::MAX - 1;
const GLOBAL_SCOPE: u8 = 3;
const BOOL: u16 = 1;
const STRING: u16 = 3;
const INT: u16 = 6;
const UINT32: u16 = 14;

/// `pmix_proc_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Process {
    namespace: [u8; 256],
    rank: u32,
}

/// `pmix_value_t`.
#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
union Data {
    flag: bool,
    number: u32,
    text: *const c_char,
    largest: [usize; 3],
}

/// `pmix_info_t`.
#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

impl Info {
    fn new(name: &str, kind: u16, data: Data) -> Info {
        let mut key = [0; 512];
        key[..name.len()].copy_from_slice(name.as_bytes());
        Info { key, flags: 0, value: Value { kind, data } }
    }
}

struct Library {
    init: unsafe extern "C" fn(*mut Process, *const Info, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *const Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(*const Process, usize, *const Info, usize) -> c_int,
    get: unsafe extern "C" fn(*const Process, *const c_char, *const Info, usize, *mut *mut Value) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    describe: unsafe extern "C" fn(c_int) -> *const c_char,
}

/// An open session. It ends once the id has been passed, since the coordinator takes over from there.
struct Client {
    library: Library,
    own: Process,
}

pub(super) fn ticket(settings: &Settings) -> Result<Ticket> {
    let client = Client::open()?;
    let (rank, size) = (client.own.rank, client.number(ALL_RANKS, c"pmix.job.size")?);
    check_place(rank, size)?;
    let one_host = client.number(ALL_RANKS, c"pmix.local.size").is_ok_and(|local| local == size);
    let own = (rank == 0).then(|| UniqueId::serve_with(settings, one_host)).transpose()?;
    own.into_iter().try_for_each(|id| client.put(String::from(id)))?;
    client.fence(settings.join_timeout.min(settings::LONGEST).as_secs().max(1) as u32)?;
    let id = own.map_or_else(|| client.text(0, KEY)?.try_into(), Ok)?;
    let program_index = client.number(rank, c"pmix.appnum").unwrap_or(0);
    Ok(Ticket { program_index, leaves_last: rank == 0, ..Ticket::from_id(&id, rank, size, settings)? })
}

impl Library {
    fn load() -> Result<Library> {
        let unusable = || {
            // SAFETY: the call gives null, or a string that lasts until this thread next calls the dynamic linker.
            let why = unsafe { libc::dlerror().as_ref().map(|text| CStr::from_ptr(text).to_string_lossy()) };
            Error::usage(format!(
                "PMIX_RANK says that a PMIx launcher started this process, but its library cannot be used ({}): add its \
                 folder to LD_LIBRARY_PATH, or use `srun --mpi=pmi2` or `ringmesh run`. To run as rank 0 of 1, unset PMIX_RANK",
                why.unwrap_or_default()
            ))
        };
        // SAFETY: this is the library that the launcher expects of its clients. Its plugins need its symbols.
        let open = |name: CString| unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) };
        let candidates = [LIBRARY.to_owned()].into_iter().chain(std::iter::once_with(launchers_library).flatten());
        let handle = candidates.map(open).find(|handle| !handle.is_null()).ok_or_else(unusable)?;
        // SAFETY: the library is never unloaded, and the PMIx standard gives each function the type of its field.
        unsafe {
            Ok(Library {
                init: function(handle, c"PMIx_Init").ok_or_else(unusable)?,
                put: function(handle, c"PMIx_Put").ok_or_else(unusable)?,
                commit: function(handle, c"PMIx_Commit").ok_or_else(unusable)?,
                fence: function(handle, c"PMIx_Fence").ok_or_else(unusable)?,
                get: function(handle, c"PMIx_Get").ok_or_else(unusable)?,
                finalize: function(handle, c"PMIx_Finalize").ok_or_else(unusable)?,
                describe: function(handle, c"PMIx_Error_string").ok_or_else(unusable)?,
            })
        }
    }

    fn check(&self, status: c_int, attempt: &str) -> Result<()> {
        // SAFETY: the call gives a static string for any status.
        let why = || unsafe { CStr::from_ptr((self.describe)(status)) }.to_string_lossy();
        if status == 0 { Ok(()) } else { Err(Error::system(format!("{attempt}: PMIx says {}", why()))) }
    }
}

/// The copy that the nearest of our ancestors has loaded, if we may look: a launcher often has one of its own.
fn launchers_library() -> Option<CString> {
    let parent_of = |pid: &u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
    };
    std::iter::successors(Some(std::os::unix::process::parent_id()), parent_of).find_map(|pid| {
        let mappings = fs::read_to_string(format!("/proc/{pid}/maps")).ok()?;
        let mut files = mappings.lines().filter_map(|line| Some(&line[line.find('/')?..]));
        CString::new(files.find(|file| file.contains("/libpmix.so.2"))?).ok()
    })
}

/// # Safety
/// `handle` is from `dlopen`, and `Function` is a pointer to a function of the symbol's type.
unsafe fn function<Function>(handle: *mut c_void, name: &CStr) -> Option<Function> {
    // SAFETY: as the caller promises.
    unsafe { Some(libc::dlsym(handle, name.as_ptr())).filter(|it| !it.is_null()).map(|it| mem::transmute_copy(&it)) }
}

impl Client {
    fn open() -> Result<Client> {
        let (library, mut own) = (Library::load()?, Process { namespace: [0; 256], rank: 0 });
        // The library's thread inherits a full mask, so that the program's signals never land on it.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK);
        // SAFETY: the call fills in one process.
        let status = unsafe { (library.init)(&mut own, ptr::null(), 0) };
        let _ = mask.map(|mask| mask.thread_set_mask());
        let attempt = "cannot reach the launcher that PMIX_RANK stands for (to run as rank 0 of 1, unset PMIX_RANK)";
        library.check(status, attempt).map(|()| Client { library, own })
    }

    fn put(&self, text: String) -> Result<()> {
        let text = CString::new(text).unwrap_or_default();
        let value = Value { kind: STRING, data: Data { text: text.as_ptr() } };
        // SAFETY: the library copies the key and the value.
        let status = unsafe { (self.library.put)(GLOBAL_SCOPE, KEY.as_ptr(), &value) };
        self.library.check(status, "cannot publish the unique id")?;
        // SAFETY: the session is open.
        self.library.check(unsafe { (self.library.commit)() }, "cannot publish the unique id")
    }

    fn fence(&self, seconds: u32) -> Result<()> {
        let options = [
            Info::new("pmix.collect", BOOL, Data { flag: true }),
            Info::new("pmix.timeout", INT, Data { number: seconds }),
        ];
        // SAFETY: the call reads one process and these options.
        let status = unsafe {
            (self.library.fence)(&Process { rank: ALL_RANKS, ..self.own }, 1, options.as_ptr(), options.len())
        };
        self.library
            .check(status, &format!("some rank did not join the job within {seconds} s ({})", settings::JOIN_TIMEOUT))
    }

    fn number(&self, rank: u32, key: &CStr) -> Result<u32> {
        // SAFETY: the value is of this kind.
        self.get(rank, key, UINT32).map(|data| unsafe { data.number })
    }

    fn text(&self, rank: u32, key: &CStr) -> Result<String> {
        let data = self.get(rank, key, STRING)?;
        // SAFETY: the value is of this kind: null, or a string from `malloc` that is ours.
        unsafe {
            let text = data.text.as_ref().map(|_| CStr::from_ptr(data.text).to_string_lossy().into_owned());
            libc::free(data.text.cast_mut().cast());
            Ok(text.unwrap_or_default())
        }
    }

    fn get(&self, rank: u32, key: &CStr, kind: u16) -> Result<Data> {
        let (mut found, attempt) = (ptr::null_mut(), format!("cannot get {} from the launcher", key.to_string_lossy()));
        // SAFETY: the call reads one process and the key, and writes one pointer.
        let status =
            unsafe { (self.library.get)(&Process { rank, ..self.own }, key.as_ptr(), ptr::null(), 0, &mut found) };
        self.library.check(status, &attempt)?;
        // SAFETY: after success the pointer is null, or a value from `malloc` that is ours.
        let value = unsafe { ((!found.is_null()).then(|| found.read()), libc::free(found.cast())).0 };
        value
            .filter(|value| value.kind == kind)
            .map(|value| value.data)
            .ok_or_else(|| Error::system(format!("{attempt}: it has another type")))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // SAFETY: the session is open, and this is its last use.
        unsafe { (self.library.finalize)(ptr::null(), 0) };
    }
}
