//! Makes a window.
//!
//! Of the ranks that may share memory, the first makes one segment for all their parts. A rank that cannot map it
//! keeps a private part instead, and is reached by frames like a rank on another host. Where the memory is the callers',
//! the segment holds only the parts' locks.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use bytemuck::{Pod, Zeroable};
use ringmesh_bootstrap::Timer;
use ringmesh_datatypes::Basic;
use ringmesh_transport::Segment;

use super::handle::{Extent, Member};
use super::sharing::{self, DescriptorSocket, Identity};
use super::{LINE, Window};
use crate::rma::Server;
use crate::rma::memory::{Atomicity, Part};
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
    Borrowed(usize),
    /// None but what the caller [attaches](Window::attach) later.
    Attached,
}

/// What one rank asks of a new window.
#[derive(Clone, Copy, Debug)]
pub struct WindowOptions {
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
    /// Whether ranks of this host may put into borrowed memory by themselves. Nothing then orders such a put against
    /// this rank's own operations, so a face that promises freedom from data races cannot allow it.
    pub direct_puts: bool,
}

/// What each rank tells the others first.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Proposal {
    len: usize,
    unit: usize,
    alignment: usize,
    socket: u64,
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
struct SegmentLayout {
    /// The rank, and the offsets of its control words and of its memory.
    offsets: Vec<(u32, usize, usize)>,
    len: usize,
    holds_memory: bool,
}

impl SegmentLayout {
    /// A size that overflows stays at a value that cannot be mapped.
    fn new(ranks: &[u32], proposals: &[Proposal], reservations: bool, holds_memory: bool) -> Self {
        let adjoining = proposals.iter().any(|proposal| proposal.adjoining != 0);
        let mut len = 0usize;
        let mut take = |size: usize, alignment: usize| {
            let start = len.checked_next_multiple_of(alignment).unwrap_or(usize::MAX);
            len = start.saturating_add(size);
            start
        };
        let proposals = || ranks.iter().map(|&rank| &proposals[rank as usize]);
        let controls: Vec<usize> =
            proposals().map(|proposal| take(Part::control_size(proposal.len, reservations), 1)).collect();
        take(0, PAGE);
        // Large parts get pages of their own, which then lie near whoever touches them first.
        let alignment =
            |proposal: &Proposal| if proposal.len >= PAGE { PAGE } else { proposal.alignment.clamp(LINE, PAGE) };
        let memories = proposals().map(|proposal| match holds_memory {
            true => take(proposal.len, if adjoining { 1 } else { alignment(proposal) }),
            false => 0,
        });
        let offsets =
            ranks.iter().zip(controls).zip(memories).map(|((&rank, control), memory)| (rank, control, memory));
        Self { offsets: offsets.collect(), len, holds_memory }
    }

    /// If the segment holds no memory, rank `own.0` has its part at address `own.1`, and the others' are empty here.
    fn parts(
        &self,
        segment: Segment,
        proposals: &[Proposal],
        atomicity: Atomicity,
        own: (u32, usize),
    ) -> Vec<(u32, Part)> {
        let (base, segment) = (segment.as_ptr().expose_provenance(), Arc::new(segment));
        let part = |&(rank, control, memory): &(u32, usize, usize)| {
            let (address, len) = match proposals[rank as usize].len {
                len if self.holds_memory => (base + memory, len),
                len if rank == own.0 => (own.1, len),
                _ => (0, 0),
            };
            // SAFETY: the segment is as long as the layout, in which nothing overlaps, and the part keeps it mapped.
            // Other memory is what the maker of the window vouches for.
            (rank, unsafe { Part::new(address, len, atomicity, segment.clone(), control) })
        };
        self.offsets.iter().map(part).collect()
    }
}

fn gather<T: Pod>(comm: &Comm, call: Call, own: T) -> Result<Vec<T>> {
    let mut all = vec![own; comm.size() as usize];
    // SAFETY: the vector is not touched until the collective has ended, and any bytes are a valid `T`.
    let output = unsafe { Buffer::of(all.as_mut_ptr().cast(), size_of_val(&*all), Basic::Byte) };
    comm.run(call, &Collective::Allgather { input: None, output })?;
    Ok(all)
}

/// The first rank of `sharers` makes a segment, and the others map it. A collective of all ranks, whether they share or not.
fn share(
    comm: &Comm,
    call: Call,
    (sharers, proposals): (&[u32], &[Proposal]),
    socket: Option<io::Result<DescriptorSocket>>,
    len: usize,
) -> Result<io::Result<Segment>> {
    let made = (sharers.len() > 1 && sharers[0] == comm.rank()).then(|| {
        let (segment, file) = Segment::create(len)?;
        let mut patience = Timer::start(Instant::now(), comm.engine().settings().host_timeout);
        for &rank in &sharers[1..] {
            // That rank will find its socket empty.
            if let Err(error) = DescriptorSocket::post(proposals[rank as usize].socket, file.as_fd(), &mut patience) {
                tracing::debug!("rank {} cannot pass a window's memory to rank {rank}: {error}", comm.rank());
            }
        }
        Ok((segment, sharing::identity(file.as_fd())?))
    });
    let own: Identity = made.iter().flatten().next().map_or([0; 2], |made| made.1);
    let identities = gather(comm, call, own)?;
    Ok(match (made, socket) {
        (Some(made), _) => made.map(|made| made.0),
        (None, Some(socket)) => socket.and_then(|socket| socket.collect(identities[sharers[0] as usize], len)),
        (None, None) => Err(io::ErrorKind::NotFound.into()),
    })
}

/// A part that no other process maps.
fn private_part(options: &WindowOptions, reservations: bool) -> io::Result<Part> {
    let control = Part::control_size(options.len, reservations);
    let alignment = options.alignment.max(LINE);
    let own = matches!(options.backing, Backing::Allocated | Backing::Shared { .. });
    let room = if own { options.len.saturating_add(alignment) } else { 0 };
    let segment = Arc::new(Segment::private(control.saturating_add(room))?);
    let address = match options.backing {
        Backing::Borrowed(address) => address,
        Backing::Attached => 0,
        _ => (segment.as_ptr().expose_provenance() + control).next_multiple_of(alignment),
    };
    let atomicity = if reservations { Atomicity::Lines } else { Atomicity::Latch };
    // SAFETY: the memory is the segment's, beyond the control words, or what the maker of the window vouches for.
    Ok(unsafe { Part::new(address, options.len, atomicity, segment, 0) })
}

impl Window {
    /// Makes a window. A collective; if it fails on one rank, it fails on all.
    ///
    /// # Safety
    /// Memory that is lent must stay valid, for any bytes, until the window is freed or dropped.
    pub unsafe fn new(parent: &Comm, call: Call, options: WindowOptions) -> Result<Self> {
        let (engine, me) = (parent.engine(), parent.rank());
        let fail = |kind, text: String| Err(Error::new(kind, text).in_call(call, engine.rank()));
        let (kind, adjoining) = match options.backing {
            Backing::Allocated => (0, false),
            Backing::Shared { adjoining } => (1, adjoining),
            Backing::Borrowed(_) => (2, false),
            Backing::Attached => (3, false),
        };
        let (must_share, holds_memory, dynamic) = (kind == 1, kind <= 1, options.backing == Backing::Attached);
        let near = |&rank: &u32| match (options.backing, parent.world_ranks()[rank as usize]) {
            (Backing::Shared { .. }, rank) => engine.shares_host(rank),
            (_, rank) => engine.shares_memory(rank),
        };
        let sharers: Vec<u32> = (0..parent.size()).filter(near).collect();
        let socket = (sharers[0] != me).then(DescriptorSocket::open);
        let proposal = Proposal {
            len: options.len,
            unit: options.unit,
            alignment: options.alignment,
            socket: socket.iter().flatten().next().map_or(0, |socket| socket.name),
            kind,
            adjoining: adjoining.into(),
            reservations: options.reservations.into(),
        };
        // On the parent, so that a rank which is in another collective of it instead is found out.
        let proposals = gather(parent, call, proposal)?;
        let comm = parent.duplicate();
        let reservations = proposals.iter().any(|proposal| proposal.reservations != 0);
        if let Some(other) = proposals.iter().position(|proposal| proposal.kind != kind) {
            return fail(ErrorKind::Mismatch, format!("rank {other} is making another kind of window"));
        } else if dynamic && reservations {
            return fail(ErrorKind::InvalidArgument, "a dynamic window cannot have reservations".into());
        } else if must_share && sharers.len() < proposals.len() {
            return fail(ErrorKind::InvalidUsage, "the ranks of a shared window must be on one host".into());
        }

        let mut parts = Err(io::ErrorKind::NotFound.into());
        if proposals.iter().any(|proposal| proposal.socket != 0) {
            let plan = SegmentLayout::new(&sharers, &proposals, reservations, holds_memory);
            let segment = share(&comm, call, (&sharers, &proposals), socket, plan.len)?;
            if let (Err(error), 2..) = (&segment, sharers.len()) {
                tracing::debug!("rank {me} does not share a window's memory with its host's other ranks: {error}");
            }
            let atomicity = match (reservations, holds_memory) {
                (true, _) => Atomicity::Lines,
                (false, true) => Atomicity::Instructions,
                (false, false) => Atomicity::Latch,
            };
            let borrowed = if let Backing::Borrowed(address) = options.backing { address } else { 0 };
            // A mapping is aligned to a page, and no further.
            if must_share || options.alignment <= PAGE {
                parts = segment.map(|segment| plan.parts(segment, &proposals, atomicity, (me, borrowed)));
            }
        }
        let in_segment = parts.is_ok();
        if let Some(error) = parts.as_ref().err().filter(|_| sharers.len() > 1 && !must_share) {
            let why = if options.alignment > PAGE { "it is aligned to more than a page" } else { &error.to_string() };
            tracing::debug!("rank {me}'s part of a window is not in shared memory, so access goes by frames: {why}");
        }
        if !in_segment && (!must_share || sharers.len() == 1) {
            parts = private_part(&options, reservations).map(|part| vec![(me, part)]);
        }
        let failure = parts.as_ref().err().map_or(0, |error: &io::Error| error.raw_os_error().unwrap_or(libc::ENOMEM));
        let parts = parts.unwrap_or_default();
        let own = parts.iter().find(|(rank, _)| *rank == me).map(|(_, part)| part);

        // Nobody sends a command before this rank has told its outcome. From here on, dropping the window closes it.
        let failed = Arc::new(AtomicBool::new(false));
        let mut window = Window::unfinished(comm, failed.clone(), dynamic, reservations);
        if let Some(part) = own {
            part.expose(options.direct_puts);
            window.comm.enter(call)?.windows.open(window.comm.id(), Server::new(part.clone(), dynamic), failed);
        }
        let outcome = Outcome { address: own.map_or(0, Part::address), in_segment: in_segment.into(), failure };
        let outcomes = gather(&window.comm, call, outcome)?;
        if let Some(rank) = outcomes.iter().position(|outcome| outcome.failure != 0) {
            window.close();
            let (len, why) = (proposals[rank].len, io::Error::from_raw_os_error(outcomes[rank].failure));
            return fail(
                ErrorKind::System,
                format!("rank {rank} cannot map a window with {len} bytes of its own: {why}"),
            );
        }
        let member = |(proposal, outcome): (&Proposal, &Outcome)| Member {
            extent: Extent { len: proposal.len, unit: proposal.unit, mapped_at: None },
            address: outcome.address,
            part: None,
            lock: None,
        };
        let mut members: Box<[Member]> = proposals.iter().zip(&outcomes).map(member).collect();
        for (rank, part) in parts {
            let member = &mut members[rank as usize];
            member.lock = (rank == me || outcomes[rank as usize].in_segment != 0).then(|| part.clone());
            // Only the engine knows what is attached, so even its owner reaches a dynamic window through it.
            if member.lock.is_some() && !dynamic && (rank == me || holds_memory) {
                (member.extent.mapped_at, member.part) = (Some(part.address()), Some(part));
            }
        }
        window.finish(members);
        Ok(window)
    }
}
