//! The cost model, and every constant that tunes a plan. Times are in nanoseconds.
//!
//! The figures are orders of magnitude for current servers. They only have to rank the algorithms.

use std::ops::{Add, Mul, Range};

use crate::topology::Groups;
use crate::{Kind, Shape, Topology};

/// The bytes of a large collective's messages over shared memory: what a step touches stays in a core's L2 cache.
const SHARED_MEMORY_SEGMENT: usize = 256 << 10;
/// The same over TCP, where each message also costs system calls.
const TCP_SEGMENT: usize = 256 << 10;
/// The working memory of one chunk, in bytes of the element type, for algorithms that hold data of many ranks at once.
pub(crate) const SCRATCH_BUDGET: usize = 4 << 20;

/// Copying or reducing a byte within a rank, in cache.
const LOCAL_BYTE: f64 = 0.03;
/// The same by a user's function, which is seldom vectorised and works on copies.
const CUSTOM_BYTE: f64 = 0.15;
/// Starting a step that needs no message.
const LOCAL_STEP: f64 = 30.0;
/// The longest message that a transport moves in one piece.
const SHORT_MESSAGE: f64 = 8_192.0;
/// How many peers a rank keeps warm. Each further one takes a connection and memory, and is out of cache when used.
const WARM_PEERS: f64 = 32.0;
/// What a message to such a peer costs, in ordinary ones.
const COLD_MESSAGE: f64 = 8.0;
/// What a fetch from a slot costs, in messages.
const FETCH: f64 = 0.5;
/// On an oversubscribed host, what a further round costs: about one switch between processes.
const CONTEXT_SWITCH: f64 = 1_500.0;
/// On an oversubscribed host, what a message costs beyond its overhead: other ranks have had the caches since the last.
const OVERSUBSCRIBED_MESSAGE: f64 = 150.0;
/// More ranks to a core count as this many, for messages and for bytes. Else plans with the least work in all would
/// win, however long one rank's part.
const MAX_RANKS_PER_CORE: [u32; 2] = [4, 16];
/// The chunks of all ranks of a core stay in its cache between their turns if they are this long together. Each has at
/// least enough to be worth a turn.
const CACHED_CHUNKS: usize = 256 << 10;
const SHORTEST_CACHED_CHUNK: usize = 64 << 10;
/// What a byte of a longer chunk costs there, in those of one that stays in the cache.
const UNCACHED_BYTE: f64 = 1.5;

/// What it costs to talk to another rank.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Link {
    /// From the end of a send to the start of its receive.
    latency: f64,
    /// What a round of longer messages loses until both sides copy at full speed.
    ramp: f64,
    /// Sending a message, and again receiving it.
    overhead: f64,
    /// Sending a byte, and again receiving it.
    byte: f64,
    /// Whether the ranks of a host share the bandwidth.
    shares_bandwidth: bool,
    /// Whether it is shared memory, where consecutive sends of one span are one copy that all receivers read.
    pub multicasts: bool,
    /// Whether both ends take turns on one core.
    pub shares_core: bool,
    pub segment: usize,
    /// With one chunk, what was just reduced is sent at once, from cache. A second one hides the latency.
    pub chunks_in_flight: usize,
}

pub(crate) const SHARED_MEMORY: Link = Link {
    latency: 200.0,
    ramp: 4_000.0,
    overhead: 60.0,
    byte: 0.08,
    shares_bandwidth: false,
    multicasts: true,
    shares_core: false,
    segment: SHARED_MEMORY_SEGMENT,
    chunks_in_flight: 1,
};
/// Shared memory within a core, where the bytes never leave its own cache.
pub(crate) const SAME_CORE: Link = Link { ramp: 0.0, byte: 0.04, shares_core: true, ..SHARED_MEMORY };
/// Between the leaders of such cores. The others wait meanwhile, but each of them has a turn in every round.
pub(crate) const BETWEEN_SHARED_CORES: Link = Link { latency: CONTEXT_SWITCH, ramp: 0.0, ..SHARED_MEMORY };
/// Shared memory between two chiplets or sockets, where every line that a rank touches comes from afar.
pub(crate) const BETWEEN_CACHES: Link = Link { latency: 450.0, overhead: 140.0, byte: 0.14, ..SHARED_MEMORY };
pub(crate) const LOOPBACK: Link = Link {
    latency: 2_000.0,
    ramp: 0.0,
    overhead: 3_000.0,
    byte: 0.2,
    shares_bandwidth: false,
    multicasts: false,
    shares_core: false,
    segment: TCP_SEGMENT,
    chunks_in_flight: 2,
};
/// 10 Gbit/s Ethernet.
pub(crate) const NETWORK: Link = Link { latency: 25_000.0, byte: 0.4, shares_bandwidth: true, ..LOOPBACK };

/// What a rank does. Sending and receiving both count.
#[derive(Clone, Copy, Default)]
pub(crate) struct Work {
    pub messages: f64,
    pub bytes: f64,
    /// Bytes copied or reduced.
    pub local: f64,
}

impl Work {
    /// Sending or receiving one message.
    pub fn message(bytes: f64) -> Work {
        Work { messages: 1.0, bytes, local: 0.0 }
    }

    /// Sending one message and receiving another.
    pub fn exchange(bytes: f64) -> Work {
        Work::message(bytes) * 2.0
    }

    /// Many short copies, each a step of its own.
    pub fn copies(count: f64, bytes: f64) -> Work {
        Work::local(count * (bytes + LOCAL_STEP / LOCAL_BYTE))
    }

    /// One message on the critical path, where its bytes are received while they are sent.
    pub fn hop(bytes: f64) -> Work {
        Work::message(bytes) + Work::message(0.0)
    }

    pub fn local(bytes: f64) -> Work {
        Work { local: bytes, ..Work::default() }
    }
}

impl Add for Work {
    type Output = Work;

    fn add(self, other: Work) -> Work {
        Work {
            messages: self.messages + other.messages,
            bytes: self.bytes + other.bytes,
            local: self.local + other.local,
        }
    }
}

impl Mul<f64> for Work {
    type Output = Work;

    fn mul(self, times: f64) -> Work {
        Work { messages: self.messages * times, bytes: self.bytes * times, local: self.local * times }
    }
}

/// The time of one chunk, in the parts that add up differently over many.
#[derive(Clone, Copy, Default)]
pub(crate) struct Time {
    /// From start to end, on its own.
    pub alone: f64,
    /// What it adds behind another chunk.
    pub pipelined: f64,
}

impl Time {
    /// One stage of a pipeline and the next.
    pub fn feeding(self, next: Time) -> Time {
        Time { alone: self.alone + next.alone, pipelined: self.pipelined.max(next.pipelined) }
    }

    /// Two flows in opposite directions. The next chunk waits for both, so neither streams.
    pub fn round_trip(self, back: Time) -> Time {
        let alone = self.alone + back.alone;
        Time { alone, pipelined: alone }
    }
}

impl Add for Time {
    type Output = Time;

    fn add(self, other: Time) -> Time {
        Time { alone: self.alone + other.alone, pipelined: self.pipelined + other.pipelined }
    }
}

/// All that the choice may depend on. It is the same on every rank.
#[derive(Clone, Copy)]
pub(crate) struct Problem<'a> {
    pub ranks: usize,
    /// The elements of one chunk.
    pub count: usize,
    pub chunks: usize,
    pub element_size: usize,
    pub commutative: bool,
    pub widens: bool,
    pub is_custom: bool,
    pub link: Link,
    /// How many ranks of a host use the link at once.
    pub ranks_per_link: usize,
    /// How many ranks share a core.
    pub ranks_per_core: u32,
    pub groups: Option<&'a Groups>,
    /// What `groups` becomes for a call that has slots.
    pub slot_groups: Option<&'a Groups>,
    /// What it becomes for a plan that goes core by core.
    pub core_groups: Option<&'a Groups>,
    /// Whether slots stand for its messages between ranks that share memory.
    pub has_slots: bool,
}

impl<'a> Problem<'a> {
    pub fn new(shape: &Shape, topology: &'a Topology) -> Self {
        let groups = topology.groups.as_ref();
        let ranks_per_link = groups.map_or(1, |groups| groups.largest);
        Problem {
            groups,
            ranks_per_link,
            ranks_per_core: topology.ranks_per_core,
            slot_groups: topology.slot_groups.as_ref(),
            core_groups: topology.core_groups.as_ref(),
            ..Problem::flat(shape, topology.ranks, topology.link)
        }
    }

    pub fn flat(shape: &Shape, ranks: usize, link: Link) -> Self {
        let Shape { commutative, widens, is_custom, .. } = *shape;
        let count = if shape.kind == Kind::Barrier || shape.element_size == 0 { 0 } else { shape.count };
        let element_size = shape.element_size.max(1);
        Problem {
            ranks,
            count,
            chunks: 1,
            element_size,
            commutative,
            widens,
            is_custom,
            link,
            ranks_per_link: 1,
            ranks_per_core: 1,
            groups: None,
            slot_groups: None,
            core_groups: None,
            has_slots: false,
        }
    }

    /// The call as chunks of about equal length: at most `limit` bytes, or one element. There is always a chunk, so
    /// that a rank with nothing to send still meets the others and a disagreement is noticed.
    pub fn cut(&self, limit: usize) -> Self {
        let most = (limit / self.element_size).max(1);
        if self.count <= most {
            return *self;
        }
        // Where it costs little, a chunk is made of equal shards, and those of whole cache lines.
        let unit = [64 * self.ranks, self.ranks].into_iter().find(|unit| 4 * unit <= most).unwrap_or(1);
        let count = self.count.div_ceil(self.count.div_ceil(most - most % unit)).next_multiple_of(unit);
        Problem { count, chunks: self.count.div_ceil(count), ..*self }
    }

    /// The same for the blocks of all ranks together.
    pub fn gathered(&self) -> Self {
        Problem { count: self.count * self.ranks, ..*self }
    }

    /// The chunks of a problem that was cut from `total` elements.
    pub fn ranges(self, total: usize) -> impl Iterator<Item = Range<usize>> {
        (0..self.chunks).map(move |chunk| chunk * self.count..total.min((chunk + 1) * self.count))
    }

    /// The time of all chunks, if one takes `time`.
    pub fn total(&self, time: Time) -> f64 {
        time.alone + (self.chunks - 1) as f64 * time.pipelined
    }

    /// n in the algorithms' formulas: the bytes of the vector or, where each rank has one, of a block.
    pub fn bytes(&self) -> f64 {
        self.count as f64 * self.element_size as f64
    }

    /// The bytes of a partial result that is `bytes` long in the element type.
    pub fn widened(&self, bytes: f64) -> f64 {
        if self.widens { 2.0 * bytes } else { bytes }
    }

    /// P.
    pub fn size(&self) -> f64 {
        self.ranks as f64
    }

    /// P - 1.
    pub fn peers(&self) -> f64 {
        self.size() - 1.0
    }

    /// log₂ P, rounded up.
    pub fn depth(&self) -> usize {
        self.ranks.next_power_of_two().ilog2() as usize
    }

    /// The same as a factor, and at least 1, so that a lone rank finds no algorithm cheaper than the first.
    pub fn levels(&self) -> f64 {
        self.depth().max(1) as f64
    }

    /// Whether slots stand for the messages on its own link.
    pub fn uses_slots(&self) -> bool {
        self.has_slots && self.link.multicasts
    }

    /// A communicator's first calls go as messages, so slots must not lead to a plan with more peers than stay warm.
    fn counts_on_slots(&self) -> bool {
        self.uses_slots() && self.peers() <= WARM_PEERS
    }

    /// For a round in which every rank reads every other's slot. Among more than `most` ranks that gets no credit for
    /// its slots: each line goes to all cores, and a new communicator's first calls need a link for each pair.
    pub fn between_all_pairs(&self, most: usize) -> Self {
        Problem { has_slots: self.has_slots && self.ranks <= most, ..*self }
    }

    /// Sending a message of its own to each other rank, or receiving one from each.
    pub fn fan(&self, bytes: f64) -> Work {
        let cold = (self.peers() - WARM_PEERS).max(0.0);
        let messages =
            if self.counts_on_slots() { self.peers() * FETCH } else { self.peers() + cold * (COLD_MESSAGE - 1.0) };
        Work { messages, bytes: self.peers() * bytes, local: 0.0 }
    }

    /// Sending the same message to each other rank.
    pub fn multicast(&self, bytes: f64) -> Work {
        if self.counts_on_slots() {
            return Work::message(bytes);
        }
        Work { bytes: self.copies_sent(self.peers()) * bytes, ..self.fan(bytes) }
    }

    /// How often the bytes of one message to so many `receivers` are copied by their sender.
    pub fn copies_sent(&self, receivers: f64) -> f64 {
        if self.link.multicasts { receivers.min(1.0) } else { receivers }
    }

    /// The time of `rounds` dependent rounds with `path` on the critical path, and `mean` for the average rank. The
    /// latter decides when ranks share cores.
    pub fn uneven(&self, rounds: f64, path: Work, mean: Work) -> Time {
        let turn = if self.ranks_per_core > 1 { CONTEXT_SWITCH } else { 0.0 };
        let turn = turn + if path.bytes > path.messages * SHORT_MESSAGE { self.link.ramp } else { 0.0 };
        let alone = rounds * (self.link.latency + turn) + self.busy(path, mean);
        Time { alone, pipelined: alone }
    }

    /// The time when every rank does the same.
    pub fn even(&self, rounds: f64, work: Work) -> Time {
        self.uneven(rounds, work, work)
    }

    /// The time when data flows one way, so that a chunk follows the one before as soon as the `busiest` rank is free.
    pub fn streamed(&self, rounds: f64, path: Work, busiest: Work, mean: Work) -> Time {
        Time { pipelined: self.busy(busiest, mean), ..self.uneven(rounds, path, mean) }
    }

    fn busy(&self, path: Work, mean: Work) -> f64 {
        let byte = self.link.byte * if self.link.shares_bandwidth { self.ranks_per_link as f64 } else { 1.0 };
        let overhead = self.link.overhead + if self.ranks_per_core > 1 { OVERSUBSCRIBED_MESSAGE } else { 0.0 };
        let local = if self.is_custom { CUSTOM_BYTE } else { LOCAL_BYTE };
        let cache = if self.bytes() > self.cached_chunk() as f64 { UNCACHED_BYTE } else { 1.0 };
        let price = |work: Work, [messages, bytes]: [f64; 2]| {
            messages * work.messages * overhead + bytes * cache * (work.bytes * byte + work.local * local)
        };
        let sharers = MAX_RANKS_PER_CORE.map(|most| f64::from(self.ranks_per_core.min(most)));
        price(path, [1.0; 2]).max(if self.ranks_per_core > 1 { price(mean, sharers) } else { 0.0 })
    }

    /// The longest chunk that a rank still finds in the cache after the others of its core have had their turns.
    pub fn cached_chunk(&self) -> usize {
        match self.ranks_per_core as usize {
            ranks @ 2.. if self.link.multicasts => (CACHED_CHUNKS / ranks).max(SHORTEST_CACHED_CHUNK),
            _ => usize::MAX,
        }
    }
}
