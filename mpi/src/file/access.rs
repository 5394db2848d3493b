//! Reads and writes, in their blocking, nonblocking and split forms.

use ringmesh_engine::{Call, Request};
use ringmesh_io::Direction::{self, Read, Write};
use ringmesh_io::{self as io, Access, Data, Pending, Position};

use super::{File, get, warn_of_loss, with_arguments};
use crate::abi::*;
use crate::errors::{Blame, Error, Result, ensure, natural};
use crate::objects::lock;
use crate::request::{Activity, Form, Mode, Operation, hand_out};

/// A buffer, as C passes it.
type Memory = (Address, i64, DatatypeHandle);

/// Where an access starts.
#[derive(Clone, Copy)]
enum Start {
    At(i64),
    Individual,
    Shared,
}

/// What the name of a function says of its access.
#[derive(Clone, Copy)]
struct Kind {
    direction: Direction,
    start: Start,
    collective: bool,
}

fn alone(direction: Direction, start: Start) -> Kind {
    Kind { direction, start, collective: false }
}

fn together(direction: Direction, start: Start) -> Kind {
    Kind { direction, start, collective: true }
}

impl File {
    fn arguments(&self, Kind { direction, start, collective }: Kind, memory: Memory) -> (Access, Result<Data>) {
        let (position, offset) = match start {
            Start::At(offset) => (Position::At(offset.max(0) as usize), offset),
            Start::Individual => (Position::Individual, 0),
            Start::Shared => (Position::Shared, 0),
        };
        let data = natural(offset, ERR_ARG, "offset")
            .and_then(|_| self.definition().representation.data(direction, memory.0, memory.1, memory.2));
        (Access { direction, position, collective }, data)
    }

    fn warn_if_lost(&self, kind: Kind, call: Call, error: &Error) {
        if kind.direction == Write {
            warn_of_loss(&self.errors, call, error);
        }
    }
}

/// Gives the status its count, which is 0 after a failure.
fn report(outcome: Result<usize>, status: StatusOut) -> Result<()> {
    status.fill(ANY_SOURCE, ANY_TAG, *outcome.as_ref().unwrap_or(&0), false);
    outcome.map(drop)
}

/// What stands behind the request of a nonblocking access.
struct Started {
    pending: Pending,
    file: FileHandle,
    kind: Kind,
    call: Call,
}

impl Operation for Started {
    fn blocker(&self) -> Option<Request> {
        self.pending.blocker()
    }

    fn report(&self, status: StatusOut) -> Result<()> {
        report(self.pending.outcome().map_err(Error::from), status)
    }

    fn release(&self) -> Result<()> {
        if let (Err(error), Ok(file)) = (self.pending.outcome(), get(self.file)) {
            file.warn_if_lost(self.kind, self.call, &error.into());
        }
        Ok(())
    }
}

fn issue(handle: FileHandle, kind: Kind, memory: Memory, Form { call, mode }: Form) -> Result<()> {
    let file = get(handle)?;
    let (access, data) = file.arguments(kind, memory);
    let outcome = match mode {
        Mode::Blocking(status) => report(with_arguments(data, |data| file.io.access(call, access, data)), status),
        Mode::Immediate(request) | Mode::Persistent(request) => {
            request.set(REQUEST_NULL);
            with_arguments(data, |data| file.io.start(call, access, data)).and_then(|pending| {
                hand_out(Activity::other(Started { pending, file: handle, kind, call }), Blame::File(handle), request)
            })
        }
    };
    outcome.inspect_err(|error| file.warn_if_lost(kind, call, error))
}

/// Does all the work of a split collective, as ROMIO does. Fortran programs rely on that when the compiler passes a
/// temporary copy of the buffer.
fn begin(handle: FileHandle, kind: Kind, memory: Memory, call: Call) -> Result<()> {
    let file = get(handle)?;
    let (access, data) = file.arguments(kind, memory);
    let is_first = lock(&file.split).is_none();
    let data = ensure(is_first, ERR_IO, || "the file's last split collective has not been ended".to_owned()).and(data);
    let outcome = with_arguments(data, |data| {
        let outcome = file.io.access(call, access, data);
        lock(&file.split).get_or_insert_with(|| outcome.clone());
        outcome
    });
    outcome.map(drop).inspect_err(|error| file.warn_if_lost(kind, call, error))
}

pub fn file_end_split(file: FileHandle, _buffer: Address, status: StatusOut) -> Result<()> {
    let not_begun = || Err(io::Error::new(io::ErrorKind::Io, "no split collective has begun on the file"));
    let outcome = lock(&get(file)?.split).take().unwrap_or_else(not_begun);
    report(outcome.map_err(Error::from), status)
}

pub fn file_read_at(
    file: FileHandle,
    offset: i64,
    buf: Address,
    count: i64,
    of: DatatypeHandle,
    form: Form,
) -> Result<()> {
    issue(file, alone(Read, Start::At(offset)), (buf, count, of), form)
}

pub fn file_read(file: FileHandle, buf: Address, count: i64, of: DatatypeHandle, form: Form) -> Result<()> {
    issue(file, alone(Read, Start::Individual), (buf, count, of), form)
}

pub fn file_read_shared(file: FileHandle, buf: Address, count: i64, of: DatatypeHandle, form: Form) -> Result<()> {
    issue(file, alone(Read, Start::Shared), (buf, count, of), form)
}

pub fn file_read_at_all(
    file: FileHandle,
    offset: i64,
    buf: Address,
    count: i64,
    of: DatatypeHandle,
    form: Form,
) -> Result<()> {
    issue(file, together(Read, Start::At(offset)), (buf, count, of), form)
}

pub fn file_read_at_all_begin(
    file: FileHandle,
    offset: i64,
    buf: Address,
    count: i64,
    of: DatatypeHandle,
    call: Call,
) -> Result<()> {
    begin(file, together(Read, Start::At(offset)), (buf, count, of), call)
}

pub fn file_read_all(file: FileHandle, buf: Address, count: i64, of: DatatypeHandle, form: Form) -> Result<()> {
    issue(file, together(Read, Start::Individual), (buf, count, of), form)
}

pub fn file_read_all_begin(file: FileHandle, buf: Address, count: i64, of: DatatypeHandle, call: Call) -> Result<()> {
    begin(file, together(Read, Start::Individual), (buf, count, of), call)
}

pub fn file_read_ordered(file: FileHandle, buf: Address, count: i64, of: DatatypeHandle, form: Form) -> Result<()> {
    issue(file, together(Read, Start::Shared), (buf, count, of), form)
}

pub fn file_read_ordered_begin(
    file: FileHandle,
    buf: Address,
    count: i64,
    of: DatatypeHandle,
    call: Call,
) -> Result<()> {
    begin(file, together(Read, Start::Shared), (buf, count, of), call)
}

pub fn file_write_at(
    file: FileHandle,
    offset: i64,
    buf: Address,
    count: i64,
    of: DatatypeHandle,
    form: Form,
) -> Result<()> {
    issue(file, alone(Write, Start::At(offset)), (buf, count, of), form)
}

pub fn file_write(file: FileHandle, buf: Address, count: i64, of: DatatypeHandle, form: Form) -> Result<()> {
    issue(file, alone(Write, Start::Individual), (buf, count, of), form)
}

pub fn file_write_shared(file: FileHandle, buf: Address, count: i64, of: DatatypeHandle, form: Form) -> Result<()> {
    issue(file, alone(Write, Start::Shared), (buf, count, of), form)
}

pub fn file_write_at_all(
    file: FileHandle,
    offset: i64,
    buf: Address,
    count: i64,
    of: DatatypeHandle,
    form: Form,
) -> Result<()> {
    issue(file, together(Write, Start::At(offset)), (buf, count, of), form)
}

pub fn file_write_at_all_begin(
    file: FileHandle,
    offset: i64,
    buf: Address,
    count: i64,
    of: DatatypeHandle,
    call: Call,
) -> Result<()> {
    begin(file, together(Write, Start::At(offset)), (buf, count, of), call)
}

pub fn file_write_all(file: FileHandle, buf: Address, count: i64, of: DatatypeHandle, form: Form) -> Result<()> {
    issue(file, together(Write, Start::Individual), (buf, count, of), form)
}

pub fn file_write_all_begin(file: FileHandle, buf: Address, count: i64, of: DatatypeHandle, call: Call) -> Result<()> {
    begin(file, together(Write, Start::Individual), (buf, count, of), call)
}

pub fn file_write_ordered(file: FileHandle, buf: Address, count: i64, of: DatatypeHandle, form: Form) -> Result<()> {
    issue(file, together(Write, Start::Shared), (buf, count, of), form)
}

pub fn file_write_ordered_begin(
    file: FileHandle,
    buf: Address,
    count: i64,
    of: DatatypeHandle,
    call: Call,
) -> Result<()> {
    begin(file, together(Write, Start::Shared), (buf, count, of), call)
}
