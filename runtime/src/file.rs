//! Files that all ranks read and write at once.

use std::fmt;
use std::path::Path;

use ringmesh_engine::region::{readable, writable};
use ringmesh_engine::{Buffer, Call};
use ringmesh_io::{self as io, Access, Data, Direction, Mode, Position};

use crate::{Basic, Communicator, Datatype, Result, Sink, Source};

/// A file that the ranks of a communicator have opened together.
///
/// Each rank sees it through a view, at first the whole file. Offsets and lengths count the bytes of the view, and
/// data is stored packed, with no padding or header. A collective call that fails on one rank fails on all.
///
/// A rank reads its own writes at once, and another rank's after a [`sync`](Self::sync). Dropping a file closes it
/// without waiting for the others, but only [`close`](Self::close) tells of a write that failed late.
///
/// MPI: `MPI_File`.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("ranks.bin");
/// # ringmesh::testing::run(3, |world| {
/// let file = ringmesh::File::create(&world, &path)?;
/// file.write_at_all(&[world.rank() as u8; 2], 2 * world.rank())?;
/// file.close()?;
/// assert_eq!(std::fs::read(&path).unwrap(), [0, 0, 1, 1, 2, 2]);
/// # Ok(()) });
/// ```
pub struct File {
    io: io::File,
    communicator: Communicator,
}

fn no_hints(_key: &str) -> Option<String> {
    None
}

/// The error, saying who met it and where. The engine's own say so already.
fn blamed(communicator: &Communicator, call: Call, error: io::Error) -> crate::Error {
    if matches!(error.kind(), io::ErrorKind::Engine(_)) { error.into() } else { communicator.blame(call, error.into()) }
}

impl File {
    /// Opens an existing file for reading. A collective.
    ///
    /// MPI: `MPI_File_open`.
    #[track_caller]
    pub fn open(communicator: &Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::new(Call::here("File::open"), communicator, path.as_ref(), false)
    }

    /// Opens a file for reading and writing, and makes it if there is none. It keeps its contents. A collective.
    ///
    /// MPI: `MPI_File_open`.
    #[track_caller]
    pub fn update(communicator: &Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::new(Call::here("File::update"), communicator, path.as_ref(), true)
    }

    /// Like [`update`](Self::update), and empties the file.
    ///
    /// MPI: `MPI_File_open`.
    #[track_caller]
    pub fn create(communicator: &Communicator, path: impl AsRef<Path>) -> Result<Self> {
        let call = Call::here("File::create");
        let file = Self::new(call, communicator, path.as_ref(), true)?;
        file.checked(call, file.io.set_size(call, Ok(0))).map(|()| file)
    }

    fn new(call: Call, communicator: &Communicator, path: &Path, write: bool) -> Result<Self> {
        let mode = Mode { read: true, write, create: write, ..Mode::default() };
        // So that no name is taken for one of MPI's prefixes, such as `nfs:`.
        let path = Path::new(".").join(path);
        let opened = io::File::open(communicator.comm(), call, Ok((&path, mode)), &no_hints);
        let io = opened.map_err(|error| blamed(communicator, call, error))?;
        Ok(Self { communicator: communicator.child(io.comm().clone()), io })
    }

    fn checked<T>(&self, call: Call, outcome: io::Result<T>) -> Result<T> {
        outcome.map_err(|error| blamed(&self.communicator, call, error))
    }

    /// Has this rank see only the bytes of `filetype`, whose copies lie end to end from byte `displacement` on.
    /// A collective, in which each rank gives its own. The type's displacements must ascend.
    ///
    /// MPI: `MPI_File_set_view`.
    #[track_caller]
    pub fn set_view(&mut self, displacement: usize, filetype: &Datatype) -> Result<()> {
        let call = Call::here("set_view");
        let view = io::View::new(displacement, Basic::Byte.datatype(), filetype, self.io.mode().write);
        self.checked(call, self.io.set_view(call, view, &no_hints))
    }

    /// Fills `into` from `offset` on, and returns how many bytes it got: fewer only if the file ends first.
    ///
    /// MPI: `MPI_File_read_at`.
    #[track_caller]
    pub fn read_at(&self, into: &mut (impl Sink + ?Sized), offset: usize) -> Result<usize> {
        self.read(Call::here("read_at"), into, offset, false)
    }

    /// Like [`read_at`](Self::read_at), as a collective. That is faster where the ranks' pieces interleave.
    ///
    /// MPI: `MPI_File_read_at_all`.
    #[track_caller]
    pub fn read_at_all(&self, into: &mut (impl Sink + ?Sized), offset: usize) -> Result<usize> {
        self.read(Call::here("read_at_all"), into, offset, true)
    }

    /// Writes all of `from`, from `offset` on.
    ///
    /// MPI: `MPI_File_write_at`.
    #[track_caller]
    pub fn write_at(&self, from: &(impl Source + ?Sized), offset: usize) -> Result<()> {
        self.write(Call::here("write_at"), from, offset, false)
    }

    /// Like [`write_at`](Self::write_at), as a collective. That is faster where the ranks' pieces interleave.
    ///
    /// MPI: `MPI_File_write_at_all`.
    #[track_caller]
    pub fn write_at_all(&self, from: &(impl Source + ?Sized), offset: usize) -> Result<()> {
        self.write(Call::here("write_at_all"), from, offset, true)
    }

    fn read(&self, call: Call, into: &mut (impl Sink + ?Sized), offset: usize, collective: bool) -> Result<usize> {
        let access = Access { direction: Direction::Read, position: Position::At(offset), collective };
        // SAFETY: a blocking access has let go of its buffer when it returns or unwinds.
        self.access(call, access, unsafe { writable(into) })
    }

    fn write(&self, call: Call, from: &(impl Source + ?Sized), offset: usize, collective: bool) -> Result<()> {
        let access = Access { direction: Direction::Write, position: Position::At(offset), collective };
        // SAFETY: as in `read`, and a write stores nothing into its buffer.
        self.access(call, access, unsafe { readable(from) }).map(drop)
    }

    fn access(&self, call: Call, access: Access, memory: Result<Buffer>) -> Result<usize> {
        let data =
            memory.map(Data::Native).map_err(|error| io::Error::new(io::ErrorKind::InvalidArgument, error.to_string()));
        self.checked(call, self.io.access(call, access, data))
    }

    /// The bytes in the whole file, whatever the view.
    ///
    /// MPI: `MPI_File_get_size`.
    #[track_caller]
    pub fn size(&self) -> Result<usize> {
        self.checked(Call::here("size"), self.io.size())
    }

    /// Puts what any rank has written on the disk, and makes it visible to all. A collective.
    ///
    /// MPI: `MPI_File_sync`.
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        let call = Call::here("sync");
        self.checked(call, self.io.sync(call))
    }

    /// Closes the file. A collective.
    ///
    /// MPI: `MPI_File_close`.
    #[track_caller]
    pub fn close(self) -> Result<()> {
        let call = Call::here("close");
        self.io.close(call).map_err(|error| blamed(&self.communicator, call, error))
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("File").field("path", &self.io.path()).finish()
    }
}
