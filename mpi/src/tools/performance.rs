//! Performance variables: the lengths of the queues, the bytes by link, and the time spent waiting.

use std::collections::BTreeMap;

use ringmesh_engine::{Counters, Engine};

use super::{ALL_HANDLES, checked_index, give, give_count, give_index, give_text, invalid_handle, tools};
use crate::abi::*;
use crate::environment::lifecycle::started_engine;
use crate::errors::{Error, Result, ensure};

pub(super) struct Variable {
    name: &'static str,
    meaning: &'static str,
    /// A level is always running, and cannot be reset. A timer counts nanoseconds, and is read as seconds.
    class: i32,
    read: fn(&Counters) -> u64,
}

const fn variable(name: &'static str, class: i32, meaning: &'static str, read: fn(&Counters) -> u64) -> Variable {
    Variable { name, meaning, class, read }
}

const LEVEL: i32 = T_PVAR_CLASS_LEVEL;
const SUM: i32 = T_PVAR_CLASS_AGGREGATE;
const TIMER: i32 = T_PVAR_CLASS_TIMER;

pub(super) const VARIABLES: [Variable; 7] = [
    variable("posted_recvq_length", LEVEL, "Receives that no message has matched yet", |it| it.posted as u64),
    variable("unexpected_recvq_length", LEVEL, "Messages that wait for a receive", |it| it.unexpected as u64),
    variable("shm_bytes_sent", SUM, "Bytes sent through shared memory", |it| it.bytes_sent[0]),
    variable("shm_bytes_received", SUM, "Bytes received through shared memory", |it| it.bytes_received[0]),
    variable("tcp_bytes_sent", SUM, "Bytes sent over TCP", |it| it.bytes_sent[1]),
    variable("tcp_bytes_received", SUM, "Bytes received over TCP", |it| it.bytes_received[1]),
    variable("time_waiting", TIMER, "Seconds in waits that outlasted spinning", |it| it.time_waiting.as_nanos() as u64),
];

/// One handle's view of a variable.
pub(super) struct Meter {
    variable: &'static Variable,
    /// What it had counted when it was last started, stopped or set.
    counted: u64,
    /// While it runs, the engine's count at that moment.
    since: Option<u64>,
}

pub(super) type Session = BTreeMap<usize, Meter>;

impl Meter {
    fn set(&mut self, value: u64, now: u64) {
        (self.counted, self.since) = (value, self.since.and(Some(now)));
    }

    fn value(&self, now: u64) -> u64 {
        self.counted.wrapping_add(self.since.map_or(0, |since| now.saturating_sub(since)))
    }

    fn store(&self, now: u64, buffer: Address) -> Result<()> {
        let value = self.value(now);
        let bits = if self.variable.class == TIMER { (value as f64 / 1e9).to_bits() } else { value };
        buffer.bytes().write(&bits.to_ne_bytes(), size_of::<u64>())
    }
}

/// Which handles a call takes, and its error for a level.
#[derive(Clone, Copy)]
enum Takes {
    Any,
    OneSum(i32),
    OneOrAllSums(i32),
}

/// Calls `action` with each meter that a handle names, and the engine's count for it.
fn with_meters(
    session: usize,
    handle: usize,
    takes: Takes,
    action: impl Fn(&mut Meter, u64) -> Result<()>,
) -> Result<()> {
    let (counters, mut tools) = (started_engine().map(Engine::counters).unwrap_or_default(), tools()?);
    let session = tools.sessions.get_mut(&session).ok_or_else(invalid_session)?;
    let act = |meter: &mut Meter| action(meter, (meter.variable.read)(&counters));
    if let (ALL_HANDLES, Takes::OneOrAllSums(_)) = (handle, takes) {
        return session.values_mut().filter(|meter| meter.variable.class != LEVEL).try_for_each(act);
    }
    let meter = session.get_mut(&handle).ok_or_else(invalid_handle)?;
    if let Takes::OneSum(class) | Takes::OneOrAllSums(class) = takes {
        ensure(meter.variable.class != LEVEL, class, || format!("{} can only be read", meter.variable.name))?;
    }
    act(meter)
}

fn invalid_session() -> Error {
    Error::new(T_ERR_INVALID_SESSION, "the session is not valid".to_owned())
}

pub fn t_pvar_get_num(count: Out<i32>) -> Result<()> {
    give_count(VARIABLES.len(), count)
}

pub fn t_pvar_get_index(name: Text, class: i32, index: Out<i32>) -> Result<()> {
    give_index(name, VARIABLES.iter().map(|it| if it.class == class { it.name } else { "\0" }), index)
}

pub fn t_pvar_get_info(
    index: i32,
    name: TextOut,
    name_room: ArrayOut<i32>,
    verbosity: ArrayOut<i32>,
    class: ArrayOut<i32>,
    datatype: ArrayOut<DatatypeHandle>,
    enumeration: ArrayOut<usize>,
    description: TextOut,
    description_room: ArrayOut<i32>,
    binding: ArrayOut<i32>,
    read_only: ArrayOut<i32>,
    continuous: ArrayOut<i32>,
    atomic: ArrayOut<i32>,
) -> Result<()> {
    let variable = &VARIABLES[checked_index(index, VARIABLES.len())?];
    give_text(variable.name, name, name_room);
    give_text(variable.meaning, description, description_room);
    give(verbosity, T_VERBOSITY_USER_BASIC);
    give(class, variable.class);
    give(datatype, if variable.class == TIMER { DOUBLE } else { UNSIGNED_LONG_LONG });
    give(enumeration, 0);
    give(binding, T_BIND_NO_OBJECT);
    give(read_only, (variable.class == LEVEL).into());
    give(continuous, (variable.class == LEVEL).into());
    give(atomic, (variable.class != LEVEL).into());
    Ok(())
}

pub fn t_pvar_session_create(session: Out<usize>) -> Result<()> {
    let mut tools = tools()?;
    session.set(tools.next_handle());
    tools.sessions.insert(session.get(), Session::new());
    Ok(())
}

pub fn t_pvar_session_free(session: Out<usize>) -> Result<()> {
    tools()?.sessions.remove(&session.get()).map(|_| session.set(0)).ok_or_else(invalid_session)
}

pub fn t_pvar_handle_alloc(
    session: usize,
    index: i32,
    _object: Address,
    handle: Out<usize>,
    count: Out<i32>,
) -> Result<()> {
    let (variable, mut tools) = (&VARIABLES[checked_index(index, VARIABLES.len())?], tools()?);
    let (number, meter) =
        (tools.next_handle(), Meter { variable, counted: 0, since: (variable.class == LEVEL).then_some(0) });
    tools.sessions.get_mut(&session).ok_or_else(invalid_session)?.insert(number, meter);
    handle.set(number);
    count.set(1);
    Ok(())
}

pub fn t_pvar_handle_free(session: usize, handle: Out<usize>) -> Result<()> {
    let freed = tools()?.sessions.get_mut(&session).ok_or_else(invalid_session)?.remove(&handle.get());
    freed.map(|_| handle.set(0)).ok_or_else(invalid_handle)
}

pub fn t_pvar_start(session: usize, handle: usize) -> Result<()> {
    with_meters(session, handle, Takes::OneOrAllSums(T_ERR_PVAR_NO_STARTSTOP), |meter, now| {
        meter.since.get_or_insert(now);
        Ok(())
    })
}

pub fn t_pvar_stop(session: usize, handle: usize) -> Result<()> {
    with_meters(session, handle, Takes::OneOrAllSums(T_ERR_PVAR_NO_STARTSTOP), |meter, now| {
        (meter.counted, meter.since) = (meter.value(now), None);
        Ok(())
    })
}

pub fn t_pvar_read(session: usize, handle: usize, buffer: Address) -> Result<()> {
    with_meters(session, handle, Takes::Any, |meter, now| meter.store(now, buffer))
}

pub fn t_pvar_reset(session: usize, handle: usize) -> Result<()> {
    with_meters(session, handle, Takes::OneOrAllSums(T_ERR_PVAR_NO_WRITE), |meter, now| {
        meter.set(0, now);
        Ok(())
    })
}

pub fn t_pvar_readreset(session: usize, handle: usize, buffer: Address) -> Result<()> {
    with_meters(session, handle, Takes::OneSum(T_ERR_PVAR_NO_WRITE), |meter, now| {
        meter.store(now, buffer).map(|()| meter.set(0, now))
    })
}

pub fn t_pvar_write(session: usize, handle: usize, buffer: Address) -> Result<()> {
    with_meters(session, handle, Takes::OneSum(T_ERR_PVAR_NO_WRITE), |meter, now| {
        let bits: u64 = bytemuck::pod_read_unaligned(Array::from(buffer.bytes()).slice(size_of::<u64>())?);
        meter.set(if meter.variable.class == TIMER { (f64::from_bits(bits) * 1e9) as u64 } else { bits }, now);
        Ok(())
    })
}
