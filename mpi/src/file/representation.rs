//! Data representations: `native`, `external32`, and those that the program registers.

use std::sync::{Arc, Mutex};

use ringmesh_datatypes::Datatype;
use ringmesh_engine::Buffer;
use ringmesh_io::{self as io, Conversion, Data, Direction};

use crate::abi::callback::{ConvertData, FileExtent};
use crate::abi::*;
use crate::datatype::entries::Entries;
use crate::datatype::external::{self, Converter};
use crate::datatype::named::Element;
use crate::datatype::{self, Description, in_file};
use crate::errors::{Error, Result, ensure};
use crate::objects::lock;

static REGISTERED: Mutex<Vec<Arc<Registered>>> = Mutex::new(Vec::new());

pub(super) struct Registered {
    name: Vec<u8>,
    read: Callback<ConvertData>,
    write: Callback<ConvertData>,
    extent: Callback<FileExtent>,
    state: usize,
}

pub(super) enum Representation {
    Native,
    External32,
    Registered(Arc<Registered>),
}

impl Representation {
    fn find(name: &[u8], registered: &[Arc<Registered>]) -> Option<Representation> {
        match name {
            // ROMIO accepts the capitals too.
            b"native" | b"NATIVE" | b"internal" | b"INTERNAL" => Some(Representation::Native),
            b"external32" | b"EXTERNAL32" => Some(Representation::External32),
            _ => registered.iter().find(|known| known.name == name).cloned().map(Representation::Registered),
        }
    }

    pub fn named(name: &[u8]) -> Result<Representation> {
        Representation::find(name, &lock(&REGISTERED)).ok_or_else(|| {
            let name = name.escape_ascii();
            let message =
                format!("datarep is \"{name}\", but must be native, internal, external32 or a registered one");
            Error::new(ERR_UNSUPPORTED_DATAREP, message)
        })
    }

    pub fn name(&self) -> &[u8] {
        match self {
            Representation::Native => b"native",
            Representation::External32 => b"external32",
            Representation::Registered(registered) => &registered.name,
        }
    }

    pub fn calls_back(&self) -> bool {
        matches!(self, Representation::Registered(_))
    }

    /// A type as it lies in the file.
    pub fn layout(&self, description: &Description) -> Result<Datatype> {
        match self {
            Representation::Native => Ok(description.layout.clone()),
            Representation::External32 => in_file::layout(description, &external::size_of),
            Representation::Registered(registered) => in_file::layout(description, &registered.sizes()),
        }
    }

    /// The memory side of an access.
    pub fn data(&self, direction: Direction, address: Address, count: i64, handle: DatatypeHandle) -> Result<Data> {
        let memory = address.buffer(count, handle)?;
        let description = || datatype::get(handle).map(|datatype| datatype.description.clone());
        Ok(match self {
            Representation::External32 if !memory.is_empty() => {
                Data::Converted(Box::new(Converter::new(memory, &*description()?)?))
            }
            Representation::Registered(registered) if !memory.is_empty() => {
                registered.data(direction, memory, (address, handle), &*description()?)?
            }
            _ => Data::Native(memory),
        })
    }
}

impl Registered {
    fn sizes(&self) -> impl Fn(DatatypeHandle, Element) -> Result<usize> {
        |handle, _| self.extent.call(handle, self.state)
    }

    fn data(
        &self,
        direction: Direction,
        memory: Buffer,
        user: (Address, DatatypeHandle),
        description: &Description,
    ) -> Result<Data> {
        let function = if direction == Direction::Read { self.read } else { self.write };
        if function.required().is_err() {
            return Ok(Data::Native(memory));
        }
        let entries = Entries::of(description, &self.sizes())?;
        let (len, file_len) = (memory.len(), entries.stored_len(memory.len())?);
        let (state, done, position) = (self.state, 0, 0);
        Ok(Data::Converted(Box::new(Calls { function, state, user, entries, len, file_len, done, position })))
    }
}

/// One access's calls of the program's conversion function.
struct Calls {
    function: Callback<ConvertData>,
    state: usize,
    /// The buffer, as the program gave it.
    user: (Address, DatatypeHandle),
    entries: Entries,
    /// In packed bytes of memory.
    len: usize,
    done: usize,
    file_len: usize,
    /// How many basic elements have been converted.
    position: usize,
}

impl Conversion for Calls {
    fn file_len(&self) -> usize {
        self.file_len
    }

    fn memory_done(&self) -> usize {
        self.done
    }

    fn encode(&mut self, file: &mut [u8]) -> io::Result<usize> {
        let mut count = 0;
        let (packed, stored) = self.entries.take(self.done..self.len, file.len(), |element, values| {
            count += values * if matches!(element, Element::Pair(..)) { 2 } else { 1 };
        });
        if count > 0 {
            let outcome = self.function.call(self.user, (self.position, count), &mut file[..stored], self.state);
            outcome.map_err(|error| io::Error::new(io::ErrorKind::Conversion, error.message()))?;
        }
        (self.done, self.position) = (self.done + packed, self.position + count);
        Ok(stored)
    }

    /// The two directions differ only in the function.
    fn decode(&mut self, file: &mut [u8]) -> io::Result<usize> {
        self.encode(file)
    }
}

impl Conversion for Converter {
    fn file_len(&self) -> usize {
        self.external_len()
    }

    fn memory_done(&self) -> usize {
        self.done()
    }

    fn encode(&mut self, file: &mut [u8]) -> io::Result<usize> {
        Ok(self.pack(file))
    }

    fn decode(&mut self, file: &mut [u8]) -> io::Result<usize> {
        Ok(self.unpack(file))
    }
}

pub fn register_datarep(
    name: Text,
    read: Callback<ConvertData>,
    write: Callback<ConvertData>,
    extent: Callback<FileExtent>,
    state: Address,
) -> Result<()> {
    let (name, extent) = (name.bytes()?.to_vec(), extent.required()?);
    ensure((1..MAX_DATAREP_STRING as usize).contains(&name.len()), ERR_ARG, || {
        format!("datarep has {} characters, but must have 1 to {}", name.len(), MAX_DATAREP_STRING - 1)
    })?;
    let mut registered = lock(&REGISTERED);
    ensure(Representation::find(&name, &registered).is_none(), ERR_DUP_DATAREP, || {
        format!("the representation \"{}\" exists already", name.escape_ascii())
    })?;
    registered.push(Arc::new(Registered { name, read, write, extent, state: state.value() }));
    Ok(())
}
