//! Slots: shared memory in which each of some ranks of one host, the *members*, posts a few bytes that any other reads.
//!
//! The members number their calls alike, and each has two slots for each of [`Slots::DEPTH`] calls in a row. Nobody says
//! that it has read a slot: the layer above knows that from the end of a later call.

use std::cell::UnsafeCell;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, fence};

use super::{LINE, Segment};
use crate::frame::Source;

/// The slots of one member for one call.
const PER_CALL: usize = 2;
const IN_HEAD: usize = 32;
/// The first word holds the number of members that have joined above this bit, and a call's number below.
const JOINED: u32 = 48;
const GIVEN_UP: u64 = 1 << 63;

/// The heads of one call lie side by side, so that a reader of all touches few pages.
#[repr(C, align(64))]
struct Head {
    /// Names the call. It is stored last.
    stamp: AtomicU64,
    len: AtomicU64,
    arguments: [AtomicU64; 2],
    body: UnsafeCell<[u8; IN_HEAD]>,
}

/// One slot, as one call uses it.
#[derive(Clone, Copy)]
pub struct SlotId {
    /// The call's number, from 1.
    pub call: u64,
    /// A post counts only for a reader that gives the same.
    pub tag: u32,
    /// Whose it is.
    pub member: usize,
    /// Which of that member's two.
    pub is_second: bool,
}

impl SlotId {
    #[inline(always)]
    fn stamp(self) -> u64 {
        self.call << 32 | u64::from(self.tag)
    }
}

/// From which call on the members use their slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstCall {
    /// Some member has yet to join.
    Undecided,
    /// From this one.
    Is(u64),
    /// Some member cannot join.
    Never,
}

/// What a slot holds.
pub struct Post<'a> {
    /// Free for the layer above.
    pub arguments: [u64; 2],
    /// At most [`Slots::LONGEST`].
    pub bytes: &'a [u8],
}

/// One member's mapping of the slots of all.
pub struct Slots {
    segment: Segment,
    members: usize,
    /// Offsets in the segment.
    heads: usize,
    bodies: usize,
}

impl Slots {
    /// A call reuses the slots of the one that is this many before it.
    pub const DEPTH: u64 = 16;
    /// The most bytes that one holds.
    pub const LONGEST: usize = 4 << 10;

    fn count(members: usize) -> usize {
        members * PER_CALL * Self::DEPTH as usize
    }

    fn offsets(members: usize) -> [usize; 2] {
        let heads = 2 * LINE + (members * size_of::<AtomicU64>()).next_multiple_of(2 * LINE);
        [heads, heads + Self::count(members) * size_of::<Head>()]
    }

    /// The address space that they take. Only the pages that are used take memory.
    pub fn size(members: usize) -> usize {
        Self::offsets(members)[1] + Self::count(members) * 2 * Self::LONGEST
    }

    fn new(segment: Segment, members: usize) -> Self {
        let [heads, bodies] = Self::offsets(members);
        Self { segment, members, heads, bodies }
    }

    /// Makes them, and the file by which the other members [open](Self::open) them.
    pub fn create(members: usize) -> io::Result<(Self, OwnedFd)> {
        Segment::create(Self::size(members)).map(|(segment, file)| (Self::new(segment, members), file))
    }

    /// Maps what another member has made.
    pub fn open(file: BorrowedFd, members: usize) -> io::Result<Self> {
        Segment::open(file, Self::size(members)).map(|segment| Self::new(segment, members))
    }

    /// The first word, or the one that says who sleeps for `member`.
    #[inline(always)]
    fn word(&self, member: Option<usize>) -> &AtomicU64 {
        assert!(member.is_none_or(|member| member < self.members));
        let offset = member.map_or(0, |member| 2 * LINE + member * size_of::<AtomicU64>());
        // SAFETY: the word lies aligned before the heads, and is only ever used as this atomic.
        unsafe { &*self.segment.as_ptr().add(offset).cast() }
    }

    /// Says that this member has the slots, and has begun `calls` without them.
    pub fn join(&self, calls: u64) {
        let join = |word: u64| Some((word >> JOINED).wrapping_add(1) << JOINED | (word % (1 << JOINED)).max(calls));
        let _ = self.word(None).fetch_update(SeqCst, SeqCst, join);
    }

    /// Says that some member will never join.
    pub fn give_up(&self) {
        self.word(None).fetch_or(GIVEN_UP, SeqCst);
    }

    /// For a member that has joined and begins `call`. If it is still undecided, no member will use slots for that call.
    pub fn first_call(&self, call: u64) -> FirstCall {
        let is_early = |word: u64| ((word >> JOINED) as usize) < self.members;
        let begin = |word: u64| is_early(word).then(|| word.max(word >> JOINED << JOINED | call));
        match self.word(None).fetch_update(SeqCst, SeqCst, begin) {
            Ok(_) => FirstCall::Undecided,
            Err(GIVEN_UP..) => FirstCall::Never,
            Err(word) => FirstCall::Is(word % (1 << JOINED) + 1),
        }
    }

    #[inline(always)]
    fn index(&self, id: SlotId) -> usize {
        assert!(id.member < self.members);
        ((id.call % Self::DEPTH) as usize * PER_CALL + usize::from(id.is_second)) * self.members + id.member
    }

    #[inline(always)]
    fn head(&self, id: SlotId) -> &Head {
        // SAFETY: the index is below the count of heads, which are aligned, and any bytes are a valid `Head`.
        unsafe { &*self.segment.as_ptr().add(self.heads).cast::<Head>().add(self.index(id)) }
    }

    /// Where a post of `len` bytes lies. Each power of two has an array of its own, so that short posts are close.
    #[inline(always)]
    fn body(&self, id: SlotId, len: usize) -> *mut u8 {
        assert!(len <= Self::LONGEST);
        if len <= IN_HEAD {
            return self.head(id).body.get().cast();
        }
        let size = len.next_power_of_two();
        self.segment.as_ptr().wrapping_add(self.bodies + (Self::count(self.members) + self.index(id)) * size)
    }

    /// Fills a slot of this member's. Returns the bits that [`Self::ask_to_be_woken`] has set.
    ///
    /// The caller must know that no member, in this process or another, still holds a [`Post`] of that slot.
    #[inline(always)]
    pub fn post(&self, id: SlotId, arguments: [u64; 2], source: &impl Source, len: usize) -> u64 {
        let (head, sleepers) = (self.head(id), self.word(Some(id.member)));
        // SAFETY: the body lies in the segment, and readers come to it only after they have seen the new stamp.
        source.copy_to(0, unsafe { std::slice::from_raw_parts_mut(self.body(id, len), len) });
        head.len.store(len as u64, Relaxed);
        head.arguments.iter().zip(arguments).for_each(|(word, argument)| word.store(argument, Relaxed));
        // Pairs with the load in `is_posted`.
        head.stamp.store(id.stamp(), Release);
        // Pairs with the fence in `ask_to_be_woken`: either the sleeper sees the post, or this sees its bit.
        fence(SeqCst);
        if sleepers.load(Relaxed) == 0 { 0 } else { sleepers.swap(0, Acquire) }
    }

    /// Whether the slot has been filled for its call.
    #[inline(always)]
    pub fn is_posted(&self, id: SlotId) -> bool {
        self.head(id).stamp.load(Acquire) == id.stamp()
    }

    /// What the slot holds, once that is so.
    #[inline(always)]
    pub fn read(&self, id: SlotId) -> Option<Post<'_>> {
        let head = self.is_posted(id).then(|| self.head(id))?;
        let len = (head.len.load(Relaxed) as usize).min(Self::LONGEST);
        // SAFETY: the body lies in the segment, and its owner leaves it alone until this member has ended the call.
        let bytes = unsafe { std::slice::from_raw_parts(self.body(id, len), len) };
        Some(Post { arguments: [head.arguments[0].load(Relaxed), head.arguments[1].load(Relaxed)], bytes })
    }

    /// Has the next post of `poster` return the [bit](Self::bit_of) of `sleeper`, which must then look once more.
    pub fn ask_to_be_woken(&self, poster: usize, sleeper: usize) {
        self.word(Some(poster)).fetch_or(Self::bit_of(sleeper), Release);
        fence(SeqCst);
    }

    /// Members share a bit where there are more than 64.
    pub fn bit_of(member: usize) -> u64 {
        1 << (member % 64)
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn no_two_posts_share_a_byte_whatever_their_lengths() {
        let (slots, file) = Slots::create(3).unwrap();
        let other = Slots::open(file.as_fd(), 3).unwrap();
        let ids = (0..Slots::count(3)).map(|n| SlotId {
            call: 1 + n as u64 / 6,
            tag: 7,
            member: n % 3,
            is_second: n / 3 % 2 == 1,
        });
        let lens = [0, 1, 32, 33, 64, 65, 1000, 2049, Slots::LONGEST];
        for shift in 0..lens.len() {
            let content = |n: usize| vec![n as u8; lens[(n * 7 + shift) % lens.len()]];
            for (n, id) in ids.clone().enumerate() {
                slots.post(id, [n as u64, 9], &content(n).as_slice(), content(n).len());
            }
            for (n, id) in ids.clone().enumerate() {
                let post = other.read(id).unwrap();
                assert_eq!((post.arguments, post.bytes), ([n as u64, 9], &content(n)[..]));
                assert!(!other.is_posted(SlotId { call: id.call + Slots::DEPTH, ..id }));
                assert!(!other.is_posted(SlotId { tag: 8, ..id }));
            }
        }
        assert!(Slots::open(file.as_fd(), 4).is_err());
    }

    #[test]
    fn the_first_call_is_one_that_no_member_has_begun_without_slots() {
        let (slots, _) = Slots::create(3).unwrap();
        slots.join(16);
        slots.join(20);
        assert_eq!([17, 23, 18].map(|call| slots.first_call(call)), [FirstCall::Undecided; 3]);
        slots.join(15);
        assert_eq!([16, 30].map(|call| slots.first_call(call)), [FirstCall::Is(24); 2]);

        let (slots, _) = Slots::create(3).unwrap();
        slots.give_up();
        slots.join(16);
        assert_eq!(slots.first_call(17), FirstCall::Never);
    }

    #[test]
    fn a_post_names_each_sleeper_once() {
        let ((slots, _), id) = (Slots::create(70).unwrap(), SlotId { call: 1, tag: 0, member: 5, is_second: false });
        [(5, 2), (5, 67), (6, 9)].into_iter().for_each(|(poster, sleeper)| slots.ask_to_be_woken(poster, sleeper));
        assert_eq!([0, 1].map(|_| slots.post(id, [0; 2], &&[][..], 0)), [0b1100, 0]);
    }
}
