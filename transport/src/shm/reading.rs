//! The receiving half of a shared-memory link.

use std::io;
use std::mem::MaybeUninit;

use super::delivery::may_deliver;
use super::pool::CHUNK;
use super::ring::{CELLS, Reader};
use super::shared_copy::SharedCopy;
use super::single_copy::{self, Stage};
use super::{IN_PAIR_BUFFER, IN_SENDER, LINE, ShmLink, sleep_flag};
use crate::frame::{MAX_INLINE, Sink, as_room};
use crate::link::Resources;

/// How much of the next frame's payload a burst fetches ahead. The processor notices a longer one by itself.
const PREFETCHED: usize = 1024;

pub(super) struct Reading {
    pub ring: Reader,
    /// How much of the current frame's payload has come through the ring or the pool.
    position: usize,
    /// How much of it the sink already has from an offer that was then withdrawn.
    fetched: usize,
    /// Bytes of the peer's pool that were read since the last release.
    unreleased: usize,
    /// Whether the writer may be asked to help with a single copy; `None` until it first offers to.
    may_help: Option<bool>,
}

impl Reading {
    pub fn new(ring: Reader) -> Self {
        Self { ring, position: 0, fetched: 0, unreleased: 0, may_help: None }
    }
}

impl ShmLink {
    /// Hands on the payload of a frame that fits its cell.
    #[inline(always)]
    pub fn read_cell(&mut self, len: usize, sink: &mut (impl Sink + ?Sized)) -> bool {
        let Some((_, body)) = self.reading.ring.front() else { return false };
        sink.put(&body[..len]);
        self.pop();
        true
    }

    /// The same for a frame of at most [`MAX_INLINE`] bytes. It does nothing unless that lies in a pair buffer.
    #[inline(never)]
    pub fn read_short(&mut self, len: usize, sink: &mut impl Sink) -> bool {
        let words = self.reading.ring.front().map(|(_, body)| bytemuck::cast::<_, [u64; 4]>(*body));
        let Some([buffer, ..]) = words.filter(|words| words[1..3] == [len as u64, IN_PAIR_BUFFER]) else {
            return false;
        };
        let Some(bytes) = self.pair_buffers.take(buffer as usize, len) else { return false };
        sink.put(bytes);
        self.pop();
        true
    }

    /// Hands on what has arrived of a longer payload of `len` bytes; true at its end.
    pub fn read_pieces(
        &mut self,
        len: usize,
        sink: &mut dyn Sink,
        resources: &mut Resources,
    ) -> Result<bool, &'static str> {
        while let Some((_, body)) = self.reading.ring.front() {
            let [place, size, form, extra] = bytemuck::cast::<_, [u64; 4]>(*body);
            let (place, size) = (place as usize, size as usize);
            resources.moved += 1;
            if form == IN_SENDER {
                if self.reading.position + self.reading.fetched > 0 || len <= MAX_INLINE {
                    return Err("it offered a single copy out of turn");
                }
                // In another namespace the ids of its threads would mean nothing here.
                let helpful = self.peer.pid.is_some_and(|pid| extra == pid as u64);
                let whole = self.fetch(place, len, helpful, sink, resources);
                self.reading.position = if whole { len } else { 0 };
                // The writer waits for the outcome.
                self.reading.unreleased = CHUNK;
            } else {
                let fits =
                    size == len - self.reading.position || (size < len - self.reading.position && len > MAX_INLINE);
                let piece = if form == IN_PAIR_BUFFER {
                    self.pair_buffers.take(place, size)
                } else {
                    self.reading.unreleased += size.min(CHUNK) + LINE;
                    self.peer.pool.piece(place, size)
                };
                let known = self.reading.fetched.saturating_sub(self.reading.position).min(size);
                let bytes = &piece
                    .filter(|_| fits)
                    .ok_or("it pointed outside its shared memory, or `ulimit -v` is too low to map that")?[known..];
                if extra == 0 {
                    sink.put(bytes)
                } else {
                    sink.put_past_caches(bytes)
                }
                self.reading.position += size;
            }
            self.pop();
            if self.reading.position == len {
                (self.reading.position, self.reading.fetched) = (0, 0);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes up the offer in the front cell. False if it was withdrawn, perhaps half way.
    fn fetch(
        &mut self,
        address: usize,
        len: usize,
        helpful: bool,
        sink: &mut dyn Sink,
        resources: &mut Resources,
    ) -> bool {
        let Reading { ring, fetched, may_help, .. } = &mut self.reading;
        let advance = |from, to| ring.offer().advance(ring.position(), from, to);
        let Some(pid) = self.peer.pid else {
            advance(Stage::Offered, Stage::Forbidden);
            return false;
        };
        let mut stands = advance(Stage::Offered, Stage::Fetching);
        while stands && *fetched < len {
            let (from, missing) = (address.wrapping_add(*fetched), len - *fetched);
            let mut confirm = |size, outcome: io::Result<()>| {
                if let Err(error) = &outcome {
                    tracing::debug!(
                        "cannot read the memory of process {pid}, so its long messages are copied twice: {error}"
                    );
                }
                let next = if size == missing { Stage::Fetched } else { Stage::Fetching };
                stands =
                    advance(Stage::Fetching, if outcome.is_ok() { next } else { Stage::Forbidden }) && outcome.is_ok();
                *fetched += if stands { size } else { 0 };
                stands
            };
            if let Some(room) = sink.room(missing) {
                let size = room.len();
                resources.huge_pages.note(room.as_ptr().addr(), size);
                let outcome = if helpful && size == len && *may_help.get_or_insert_with(|| may_deliver(pid)) {
                    fetch_with_help(ring.shared_copy(), pid, from, room)
                } else {
                    single_copy::fetch(pid, from, room)
                };
                if confirm(size, outcome) {
                    sink.filled(size);
                }
            } else {
                let bounce = resources.bounce.up_to(missing);
                if confirm(bounce.len(), single_copy::fetch(pid, from, as_room(bounce))) {
                    sink.put(bounce);
                }
            }
        }
        stands
    }

    /// Makes ready for the frames behind the next.
    #[inline(always)]
    pub fn prefetch(&self) {
        if let Some([buffer, len, IN_PAIR_BUFFER, _]) = self.reading.ring.prefetch() {
            self.pair_buffers.prefetch(buffer as usize, (len as usize).min(PREFETCHED));
        }
    }

    #[inline(always)]
    fn pop(&mut self) {
        // Releasing costs a fence, so small frames share one. The writer never waits for less than this.
        if self.reading.ring.pop() >= CELLS / 4 || self.reading.unreleased >= CHUNK / 2 {
            self.release();
        }
    }

    fn release(&mut self) {
        self.reading.unreleased = 0;
        self.reading.ring.release();
        self.peer.notify(sleep_flag::ROOM);
    }
}

/// Like [`single_copy::fetch`], while the writer delivers what it can.
fn fetch_with_help(copy: &SharedCopy, pid: i32, from: usize, room: &mut [MaybeUninit<u8>]) -> io::Result<()> {
    copy.open(room.as_mut_ptr().expose_provenance(), room.len());
    let (mut done, mut outcome) = (0, Ok(()));
    while outcome.is_ok()
        && let size @ 1.. = copy.claim_front().min(room.len() - done)
    {
        outcome = single_copy::fetch(pid, from.wrapping_add(done), &mut room[done..][..size]);
        done += size;
    }
    if !copy.close(pid) {
        return outcome.and_then(|()| single_copy::fetch(pid, from.wrapping_add(done), &mut room[done..]));
    }
    outcome
}
