//! Sessions and their process sets. All sessions of a process, and `MPI_Init`, share one engine.

use std::sync::{Arc, Mutex};

use ringmesh_engine::Call;

use crate::abi::callback::HandleError;
use crate::abi::*;
use crate::environment::lifecycle::{self, engine};
use crate::errors::handler::{self, Handler, HandlerSlot};
use crate::errors::{Error, Result, index, natural};
use crate::group;
use crate::info::Info;
use crate::objects::{Slots, lock};
use crate::p2p::buffered::Attachment;

/// Always locked: any thread may start a session at any time.
static SESSIONS: Mutex<Slots<SessionKind, Arc<Session>>> = Mutex::new(Slots::new());

const PROCESS_SETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];
const THREAD_LEVELS: [(&str, i32); 4] = [
    ("MPI_THREAD_SINGLE", THREAD_SINGLE),
    ("MPI_THREAD_FUNNELED", THREAD_FUNNELED),
    ("MPI_THREAD_SERIALIZED", THREAD_SERIALIZED),
    ("MPI_THREAD_MULTIPLE", THREAD_MULTIPLE),
];

pub struct Session {
    pub errors: HandlerSlot,
    pub send_buffer: Attachment,
    thread_level: i32,
}

pub fn get(handle: SessionHandle) -> Result<Arc<Session>> {
    lock(&SESSIONS).get(handle).cloned()
}

pub fn session_init(info: InfoHandle, errhandler: ErrhandlerHandle, new: Out<SessionHandle>, call: Call) -> Result<()> {
    let errors = HandlerSlot::new();
    if errhandler != ERRHANDLER_NULL {
        errors.set(Handler::for_kind::<SessionKind>(errhandler)?);
    }
    let level = |name: &str| {
        let unknown =
            || Error::new(ERR_INFO_VALUE, format!("thread_level is {name:?}, not one like MPI_THREAD_SINGLE"));
        THREAD_LEVELS.iter().find(|level| level.0 == name).map(|level| level.1).ok_or_else(unknown)
    };
    let required = Info::hints(info)?.text("thread_level").map(level).transpose()?;
    let session =
        Session { errors, send_buffer: Attachment::new(), thread_level: lifecycle::open_session(required, call)? };
    new.set(lock(&SESSIONS).insert(|_| Arc::new(session))?);
    Ok(())
}

pub fn session_finalize(variable: Out<SessionHandle>, call: Call) -> Result<()> {
    let handle = variable.get();
    let session = lock(&SESSIONS).remove(handle)?;
    variable.set(SESSION_NULL);
    let outcome = session.send_buffer.flush(call).and(lifecycle::close_session(call));
    outcome.map_err(|error| error.for_handler(session.errors.handler(), handle.value()))
}

pub fn session_get_info(session: SessionHandle, info: Out<InfoHandle>) -> Result<()> {
    let provided = get(session)?.thread_level;
    let level = THREAD_LEVELS.iter().filter(|level| level.1 == provided).map(|level| ("thread_level", level.0));
    level.chain([("mpi_memory_alloc_kinds", "mpi,system")]).collect::<Info>().hand_out(info)
}

pub fn session_get_num_psets(session: SessionHandle, info: InfoHandle, count: Out<i32>) -> Result<()> {
    get(session).and(Info::hints(info)).map(|_| count.set(PROCESS_SETS.len() as i32))
}

pub fn session_get_nth_pset(
    session: SessionHandle,
    info: InfoHandle,
    n: i32,
    room: Out<i32>,
    name: TextOut,
) -> Result<()> {
    get(session).and(Info::hints(info))?;
    let set = PROCESS_SETS[index(n, PROCESS_SETS.len(), ERR_ARG, "n")?];
    name.write(set, natural(room.get(), ERR_ARG, "pset_len")?)?;
    room.set(set.len() as i32 + 1);
    Ok(())
}

fn members(session: SessionHandle, name: Text) -> Result<Vec<u32>> {
    let name = get(session).and(name.bytes())?;
    match PROCESS_SETS.iter().position(|set| set.as_bytes().eq_ignore_ascii_case(name)) {
        Some(0) => Ok((0..engine().size()).collect()),
        Some(_) => Ok(vec![engine().rank()]),
        None => {
            let text =
                format!("there is no process set \"{}\", only {}", name.escape_ascii(), PROCESS_SETS.join(" and "));
            Err(Error::new(ERR_ARG, text))
        }
    }
}

pub fn session_get_pset_info(session: SessionHandle, name: Text, info: Out<InfoHandle>) -> Result<()> {
    Info::from_iter([("mpi_size", members(session, name)?.len().to_string())]).hand_out(info)
}

pub fn group_from_session_pset(session: SessionHandle, name: Text, new: Out<GroupHandle>) -> Result<()> {
    group::hand_out_in(session, members(session, name)?, new)
}

pub fn session_create_errhandler(function: Callback<HandleError>, errhandler: Out<ErrhandlerHandle>) -> Result<()> {
    handler::create::<SessionKind>(function, errhandler)
}

pub fn session_get_errhandler(session: SessionHandle, errhandler: Out<ErrhandlerHandle>) -> Result<()> {
    errhandler.set(get(session)?.errors.handler().hand_out());
    Ok(())
}

pub fn session_set_errhandler(session: SessionHandle, errhandler: ErrhandlerHandle) -> Result<()> {
    get(session)?.errors.set(Handler::for_kind::<SessionKind>(errhandler)?);
    Ok(())
}

pub fn session_call_errhandler(session: SessionHandle, code: i32) -> Result<()> {
    get(session).and(Err(Error::requested(code)))
}
