//! Finds the quickest way to copy long frames by measuring as the program runs.
//!
//! Which way wins depends on the processor, on where the two cores are, and on what the program does with the data
//! before and after. So the measure is the one thing that includes all that: the time from one frame to the next. A
//! writer times blocks of frames, and now and then gives one block to another method. No byte depends on the choice.
//!
//! Where ranks share cores, that time is mostly the other ranks' work, and says little. A [`Turn`] then decides.

use std::time::Instant;

use ringmesh_bootstrap::maps::FxHashMap;

/// Below this, the system call of a single copy costs more than a copy that has left the cache.
const SHORTEST: usize = 16 << 10;
/// From here on a frame starts with a single copy, and streaming stores are worth a trial.
const LONG: usize = 256 << 10;
/// Longer frames all count as this long.
const LONGEST_CLASS: usize = 1 << 20;
/// A trial must be this much quicker, since blocks differ by chance.
const MARGIN: f32 = 0.96;
/// If the best method's time changes by this factor, the program does something else now.
const NEW_PHASE: f32 = 1.4;
/// Trials cost about ten frames, which a class that is used only a few times would never repay.
const BLOCKS_BEFORE_TRIALS: u32 = 3;
/// The most blocks between two trials.
const LONGEST_HOLD: u32 = 256;
/// What the ranks of one core can leave in shared memory before it falls out of that core's cache.
const CACHED_PER_CORE: usize = 512 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// The writer copies into shared memory, and the reader out of it.
    TwoCopies,
    /// The reader fetches from the writer's own memory.
    SingleCopy,
    /// Two copies, of which the reader's goes past its caches.
    Streaming,
}

const METHODS: [Method; 3] = [Method::TwoCopies, Method::SingleCopy, Method::Streaming];

/// The frames of one size class, sent in one manner.
struct Class {
    /// Indices into [`METHODS`], of which `methods` are in use.
    best: usize,
    current: usize,
    last_tried: usize,
    methods: usize,
    /// Nanoseconds per byte in the best method's latest block, in the one before, and in that before its latest trial.
    time: f32,
    time_before: f32,
    time_when_tried: f32,
    /// The blocks to go until the next trial, and from the latest one to that.
    countdown: u32,
    hold: u32,
    /// The trials that the best method must yet win before it counts as settled.
    untried: usize,
    /// The latest trial has won, and must do so once more.
    has_won_once: bool,
    /// The present block. Its first frame is not timed, since the one before may have gone another way.
    frames: u32,
    bytes: usize,
    began: Option<Instant>,
}

impl Class {
    fn new(len: usize) -> Self {
        let (methods, best) = (if len >= LONG { 3 } else { 2 }, usize::from(len >= LONG));
        let (time, time_when_tried, frames, bytes, began) = Default::default();
        Self {
            best,
            current: best,
            last_tried: best,
            methods,
            time,
            time_before: 0.0,
            time_when_tried,
            has_won_once: false,
            countdown: BLOCKS_BEFORE_TRIALS,
            hold: 1,
            untried: methods - 1,
            frames,
            bytes,
            began,
        }
    }

    fn next(&mut self, len: usize, now: impl FnOnce() -> Instant) -> Method {
        // A multiple of the usual numbers of frames in one step of a program, and shorter where each takes long.
        let block = if len < LONG { 12 } else { 4 };
        if self.frames == 1 {
            (self.began, self.bytes) = (Some(now()), 0);
        } else if let Some(began) = self.began.filter(|_| self.frames > block || self.current != self.best) {
            let nanos = (now() - began).as_nanos() as f32;
            // A trial ends early once it has taken longer than its whole block should.
            if self.frames > block || nanos > self.time * (block as usize * len) as f32 {
                self.end_block(nanos / self.bytes as f32);
                (self.frames, self.began) = (0, None);
            }
        }
        self.frames += 1;
        self.bytes += len;
        METHODS[self.current]
    }

    fn end_block(&mut self, time: f32) {
        if self.current != self.best {
            return self.end_trial(time);
        }
        let has_changed = |time: f32| !(1.0 / NEW_PHASE..NEW_PHASE).contains(&(time / self.time_when_tried));
        if has_changed(time) && has_changed(self.time) && self.untried == 0 {
            (self.countdown, self.hold, self.untried) = (1, 1, self.methods - 1);
        }
        // One slow block is usually an interruption.
        let steady =
            if self.time > 0.0 && time < self.time * NEW_PHASE { time } else { time.min(self.time * NEW_PHASE) };
        (self.time_before, self.time) = if self.time > 0.0 { (self.time, steady) } else { (time, time) };
        self.countdown -= 1;
        if self.countdown == 0 {
            self.last_tried = (usize::from(!self.has_won_once)..)
                .map(|step| (self.last_tried + step) % self.methods)
                .find(|&other| other != self.best)
                .unwrap_or(0);
            (self.current, self.time_when_tried) = (self.last_tried, self.time);
        }
    }

    fn end_trial(&mut self, time: f32) {
        // Interruptions and the peer's own trials only ever slow a block down.
        let wins = time < self.time.min(self.time_before) * MARGIN;
        self.has_won_once = wins && !self.has_won_once;
        if self.has_won_once {
            self.hold = 1;
        } else if wins {
            // The loser gets a second chance soon.
            (self.best, self.time, self.hold, self.untried) = (self.current, time, 2, self.methods - 1);
        } else {
            self.untried = self.untried.saturating_sub(1);
            // The more a trial loses, the longer until the next.
            let growth =
                if self.untried > 0 { 1 } else { (2.0 + 16.0 * (time / self.time - 1.0)).clamp(2.0, 16.0) as u32 };
            self.hold = (self.hold * growth).clamp(1, LONGEST_HOLD);
        }
        (self.current, self.countdown) = (self.best, self.hold);
    }
}

/// The measurements of one link's writer.
#[derive(Default)]
pub struct Methods(FxHashMap<(u32, bool), Class>);

impl Methods {
    /// The method for a frame that is about to be written to process `pid`.
    pub fn choose(&mut self, len: usize, sender_is_busy: bool, pid: i32) -> Method {
        let key = (len.min(LONGEST_CLASS).ilog2(), sender_is_busy);
        let class = self.0.entry(key).or_insert_with(|| {
            let class = Class::new(len);
            tracing::debug!(
                "frames of about {len} bytes to process {pid} start with the method {:?}, until times are known",
                METHODS[class.best]
            );
            class
        });
        let (before, slower) = (class.best, class.time);
        let method = class.next(len, Instant::now);
        if class.best != before {
            let (method, gain) = (METHODS[class.best], slower / class.time);
            tracing::debug!(
                "frames of about {len} bytes to process {pid} change to the method {method:?}, which was {gain:.2} times as quick"
            );
        }
        method
    }
}

/// What a rank that shares its core has sent since it last waited.
///
/// Two copies are less work while they stay in the cache. A single copy holds up the link's later frames until the
/// reader has had its turn, so those count only if they are long themselves.
pub struct Turn {
    number: u64,
    /// Of the first frame to each peer.
    bytes: usize,
    cached: usize,
}

impl Turn {
    pub fn new(ranks_per_core: u32) -> Self {
        Self { number: 1, bytes: 0, cached: CACHED_PER_CORE / ranks_per_core.max(1) as usize }
    }

    #[inline(always)]
    pub fn end(&mut self) {
        (self.number, self.bytes) = (self.number + 1, 0);
    }

    /// The method for a frame on a link that was last used in the turn `latest`.
    pub fn choose(&mut self, len: usize, latest: &mut u64) -> Method {
        let is_first = std::mem::replace(latest, self.number) != self.number;
        self.bytes += if is_first { len } else { 0 };
        let overflows = is_first && len >= SHORTEST && self.bytes > self.cached;
        if overflows || len >= LONG { Method::SingleCopy } else { Method::TwoCopies }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// The share of `frames` that the quickest method gets, if each takes these microseconds and some are interrupted.
    fn share_of_quickest(class: &mut Class, now: &mut Instant, micros: [u64; 3], frames: u64) -> f64 {
        let time_of = |method| micros[METHODS.iter().position(|&known| known == method).unwrap()];
        let mut send = |frame: u64| {
            let time = time_of(class.next(LONG, || *now));
            *now += Duration::from_micros(time + if frame % 97 == 13 { 3000 } else { frame % 3 });
            Some(&time) == micros.iter().min()
        };
        (0..frames).filter(|&frame| send(frame)).count() as f64 / frames as f64
    }

    #[test]
    fn on_shared_cores_a_single_copy_is_for_long_frames_and_for_many_peers() {
        let (mut turn, mut links) = (Turn::new(8), [0; 4]);
        for _ in 0..2 {
            let frames = [(0, 30), (0, 30), (0, 30), (1, 30), (2, 30), (3, 9), (0, 300)];
            let single = frames.map(|(link, kib)| turn.choose(kib << 10, &mut links[link]) == Method::SingleCopy);
            assert_eq!(single, [false, false, false, false, true, false, true]);
            turn.end();
        }
    }

    #[test]
    fn the_quickest_method_gets_nearly_all_frames_and_a_change_is_followed() {
        let (mut class, mut now) = (Class::new(LONG), Instant::now());
        for micros in [[50, 80, 90], [200, 100, 150], [400, 450, 250], [30, 60, 45]] {
            let share = share_of_quickest(&mut class, &mut now, micros, 2000);
            assert!(share > 0.85, "{share} with {micros:?}");
        }
    }
}
