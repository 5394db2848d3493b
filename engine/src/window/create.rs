//! Makes a window.
//!
//! Ranks that may share memory form an *island*, whose first rank makes one segment for all their parts. A rank that
//! cannot map it keeps a private part instead, and is reached by frames like a rank on another host.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use bytemuck::{Pod, Zeroable};
use ringmesh_datatypes::Basic;
use ringmesh_transport::Segment;

use super::handle::{Extent, Member};
use super::memory::{Discipline, Part};
use super::remote::Server;
use super::sharing::{self, Identity, Letterbox};
use super::{LINE, Window};
use crate::{Buffer, Call, Collective, Comm, Error, ErrorKind, Result};

/// Every mapping is aligned to this at least.
const PAGE: usize = 4096;

/// Where a window's memory comes from. All ranks give the same kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backing {
    /// The library's, zeroed, and shared where the transport allows.
    Allocated,
    /// The library's, zeroed, and mapped by all ranks whatever the transport; they must be on one host.
    Shared {
        /// Each part must start where the one before ends. Unless all ranks waive that, it holds.
        adjoining: bool,
    },
    /// The caller's, from this address on.
    Lent(usize),
    /// None but what the caller [attaches](Window::attach) later.
    Attached,
}

/// What one rank asks of a new window.
#[derive(Clone, Copy, Debug)]
pub struct Blueprint {
    /// Where the memory comes from.
    pub backing: Backing,
    /// The size of this rank's part in bytes.
    pub len: usize,
    /// A number that the others will find in this rank's [`Extent`].
    pub unit: usize,
    /// A power of two. The library's memory is aligned to it, and at least to a line, unless parts adjoin.
    pub alignment: usize,
    /// Whether it must allow load-linked and store-conditional. If one rank asks, all have them.
    pub reservations: bool,
}

/// What each rank tells the others first.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Wish {
    len: usize,
    unit: usize,
    alignment: usize,
    letterbox: u64,
    kind: u32,
    adjoining: u16,
    reservations: u16,
}

/// What each rank tells the others last.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Outcome {
    address: usize,
    in_segment: u32,
    /// The system's error code if it has no part.
    failure: i32,
}

/// Where the parts of some ranks lie in one segment.
struct FloorPlan {
    /// The rank, and the offsets of its control words and of its memory.
    rooms: Vec<(u32, usize, usize)>,
    len: usize,
}

impl FloorPlan {
    /// A size that overflows stays at a value that cannot be mapped.
    fn new(ranks: &[u32], wishes: &[Wish], reservations: bool) -> Self {
        let adjoining = wishes.iter().any(|wish| wish.adjoining != 0);
        let mut len = 0usize;
        let mut take = |size: usize, alignment: usize| {
            let start = len.checked_next_multiple_of(alignment).unwrap_or(usize::MAX);
            len = start.saturating_add(size);
            start
        };
        let wishes = || ranks.iter().map(|&rank| &wishes[rank as usize]);
        let controls: Vec<usize> = wishes().map(|wish| take(Part::control_size(wish.len, reservations), 1)).collect();
        take(0, PAGE);
        // Large parts get pages of their own, which then lie near whoever touches them first.
        let alignment = |wish: &Wish| if wish.len >= PAGE { PAGE } else { wish.alignment.clamp(LINE, PAGE) };
        let memories = wishes().map(|wish| take(wish.len, if adjoining { 1 } else { alignment(wish) }));
        let rooms = ranks.iter().zip(controls).zip(memories).map(|((&rank, control), memory)| (rank, control, memory));
        Self { rooms: rooms.collect(), len }
    }

    fn parts(&self, segment: Segment, wishes: &[Wish], discipline: Discipline) -> Vec<(u32, Part)> {
        let (base, segment) = (segment.as_ptr().expose_provenance(), Arc::new(segment));
        let part = |&(rank, control, memory): &(u32, usize, usize)| {
            // SAFETY: the segment is as long as the plan, in which nothing overlaps, and the part keeps it mapped.
            (rank, unsafe { Part::new(base + memory, wishes[rank as usize].len, discipline, segment.clone(), control) })
        };
        self.rooms.iter().map(part).collect()
    }
}

fn gather<T: Pod>(comm: &Comm, call: Call, own: T) -> Result<Vec<T>> {
    let mut all = vec![own; comm.size() as usize];
    // SAFETY: the vector is not touched until the collective has ended, and any bytes are a valid `T`.
    let output = unsafe { Buffer::of(all.as_mut_ptr().cast(), size_of_val(&*all), Basic::Byte) };
    comm.run(call, &Collective::Allgather { input: None, output })?;
    Ok(all)
}

/// The first rank of `island` makes a segment, and the others map it. A collective of all ranks, in islands or not.
fn share(
    comm: &Comm,
    call: Call,
    (island, wishes): (&[u32], &[Wish]),
    letterbox: Option<io::Result<Letterbox>>,
    len: usize,
) -> Result<io::Result<Segment>> {
    let made = (island.len() > 1 && island[0] == comm.rank()).then(|| {
        let (segment, file) = Segment::create(len)?;
        for &rank in &island[1..] {
            // That rank will find its letterbox empty.
            let _ = Letterbox::post(wishes[rank as usize].letterbox, file.as_fd());
        }
        Ok((segment, sharing::identity(file.as_fd())?))
    });
    let own: Identity = made.iter().flatten().next().map_or([0; 2], |made| made.1);
    let identities = gather(comm, call, own)?;
    Ok(match (made, letterbox) {
        (Some(made), _) => made.map(|made| made.0),
        (None, Some(letterbox)) => {
            letterbox.and_then(|letterbox| letterbox.collect(identities[island[0] as usize], len))
        }
        (None, None) => Err(io::ErrorKind::NotFound.into()),
    })
}

/// A part that no other process maps.
fn private_part(blueprint: &Blueprint, reservations: bool) -> io::Result<Part> {
    let control = Part::control_size(blueprint.len, reservations);
    let alignment = blueprint.alignment.max(LINE);
    let own = matches!(blueprint.backing, Backing::Allocated | Backing::Shared { .. });
    let room = if own { blueprint.len.saturating_add(alignment) } else { 0 };
    let segment = Arc::new(Segment::private(control.saturating_add(room))?);
    let address = match blueprint.backing {
        Backing::Lent(address) => address,
        Backing::Attached => 0,
        _ => (segment.as_ptr().expose_provenance() + control).next_multiple_of(alignment),
    };
    let discipline = if reservations { Discipline::Lines } else { Discipline::Latch };
    // SAFETY: the memory is the segment's, beyond the control words, or what the maker of the window vouches for.
    Ok(unsafe { Part::new(address, blueprint.len, discipline, segment, 0) })
}

impl Window {
    /// Makes a window. A collective; if it fails on one rank, it fails on all.
    ///
    /// # Safety
    /// Memory that is lent must stay valid, for any bytes, until the window is freed or dropped.
    pub unsafe fn new(parent: &Comm, call: Call, blueprint: Blueprint) -> Result<Self> {
        let (engine, me) = (parent.engine(), parent.rank());
        let fail = |kind, text: String| Err(Error::new(kind, text).in_call(call, engine.rank()));
        let (kind, adjoining) = match blueprint.backing {
            Backing::Allocated => (0, false),
            Backing::Shared { adjoining } => (1, adjoining),
            Backing::Lent(_) => (2, false),
            Backing::Attached => (3, false),
        };
        let (must_share, dynamic) = (kind == 1, blueprint.backing == Backing::Attached);
        let near = |&rank: &u32| match (blueprint.backing, parent.world_ranks()[rank as usize]) {
            (Backing::Allocated, rank) => engine.shares_memory(rank),
            (Backing::Shared { .. }, rank) => engine.shares_host(rank),
            _ => rank == me,
        };
        let island: Vec<u32> = (0..parent.size()).filter(near).collect();
        let letterbox = (island[0] != me).then(Letterbox::open);
        let wish = Wish {
            len: blueprint.len,
            unit: blueprint.unit,
            alignment: blueprint.alignment,
            letterbox: letterbox.iter().flatten().next().map_or(0, |letterbox| letterbox.name),
            kind,
            adjoining: adjoining.into(),
            reservations: blueprint.reservations.into(),
        };
        // On the parent, so that a rank which is in another collective of it instead is found out.
        let wishes = gather(parent, call, wish)?;
        let comm = parent.duplicate();
        let reservations = wishes.iter().any(|wish| wish.reservations != 0);
        if let Some(other) = wishes.iter().position(|wish| wish.kind != kind) {
            return fail(ErrorKind::Mismatch, format!("rank {other} is making another kind of window"));
        } else if dynamic && reservations {
            return fail(ErrorKind::InvalidArgument, "a dynamic window cannot have reservations".into());
        } else if must_share && island.len() < wishes.len() {
            return fail(ErrorKind::InvalidUsage, "the ranks of a shared window must be on one host".into());
        }

        let mut parts = Err(io::ErrorKind::NotFound.into());
        if kind <= 1 && wishes.iter().any(|wish| wish.letterbox != 0) {
            let plan = FloorPlan::new(&island, &wishes, reservations);
            let segment = share(&comm, call, (&island, &wishes), letterbox, plan.len)?;
            let discipline = if reservations { Discipline::Lines } else { Discipline::Instructions };
            // A mapping is aligned to a page, and no further.
            if must_share || blueprint.alignment <= PAGE {
                parts = segment.map(|segment| plan.parts(segment, &wishes, discipline));
            }
        }
        let in_segment = parts.is_ok();
        if !in_segment && (!must_share || island.len() == 1) {
            parts = private_part(&blueprint, reservations).map(|part| vec![(me, part)]);
        }
        let failure = parts.as_ref().err().map_or(0, |error: &io::Error| error.raw_os_error().unwrap_or(libc::ENOMEM));
        let parts = parts.unwrap_or_default();
        let own = parts.iter().find(|(rank, _)| *rank == me).map(|(_, part)| part);

        // Nobody sends a demand before this rank has told its outcome. From here on, dropping the window closes it.
        let failed = Arc::new(AtomicBool::new(false));
        let mut window = Window::unfinished(comm, failed.clone(), dynamic, reservations);
        if let Some(part) = own {
            window.comm.enter(call)?.open_window(window.comm.id(), Server::new(part.clone(), dynamic), failed);
        }
        let outcome = Outcome { address: own.map_or(0, Part::address), in_segment: in_segment.into(), failure };
        let outcomes = gather(&window.comm, call, outcome)?;
        if let Some(rank) = outcomes.iter().position(|outcome| outcome.failure != 0) {
            window.close();
            let (len, why) = (wishes[rank].len, io::Error::from_raw_os_error(outcomes[rank].failure));
            return fail(
                ErrorKind::System,
                format!("rank {rank} cannot map a window with {len} bytes of its own: {why}"),
            );
        }
        let member = |(wish, outcome): (&Wish, &Outcome)| Member {
            extent: Extent { len: wish.len, unit: wish.unit, mapped_at: None },
            address: outcome.address,
            part: None,
        };
        let mut members: Box<[Member]> = wishes.iter().zip(&outcomes).map(member).collect();
        for (rank, part) in parts {
            // Only the engine knows what is attached, so even its owner reaches a dynamic window through it.
            if !dynamic && (rank == me || outcomes[rank as usize].in_segment != 0) {
                members[rank as usize].extent.mapped_at = Some(part.address());
                members[rank as usize].part = Some(part);
            }
        }
        window.finish(members);
        Ok(window)
    }
}
