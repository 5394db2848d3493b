//! Small bodies, a vector at a time: a masked move on the side of memory, a permutation, and a plain move on the
//! packed side. The bytes may be in any order, so this serves strides, negative strides and structs alike.

use std::marker::PhantomData;
use std::ops::Range;

use super::{Cpu, avx2, avx512};
use crate::copy::block::{Block, LINE, Pair};
use crate::copy::loops::{Bodies, Loop, Step, Strided};
use crate::layout::{Origins, Repeat};

/// A larger body has loops of its own.
const LARGEST_BODY: usize = 512;

/// Consecutive packed bytes that lie within one vector's width in memory. A lane is a byte for AVX-512, 4 for AVX2.
#[derive(Clone)]
pub struct Window {
    /// Where the vector starts in memory, from the group's origin.
    pub offset: isize,
    /// Where it starts among the group's packed bytes.
    pub start: usize,
    /// The lanes in memory that belong to the layout.
    pub mask: u64,
    /// For each packed lane its lane in memory, and the reverse.
    pub gather: [u8; LINE],
    pub scatter: [u8; LINE],
}

impl Window {
    /// From the offset in memory of each packed lane.
    fn new(places: &[isize], lane: usize, start: usize) -> Window {
        let offset = places.iter().copied().min().unwrap_or(0);
        let mut window = Window { offset, start, mask: 0, gather: [0; LINE], scatter: [0; LINE] };
        for (packed, place) in places.iter().map(|place| place.abs_diff(offset) / lane).enumerate() {
            window.mask |= 1 << place;
            (window.gather[packed], window.scatter[place]) = (place as u8, packed as u8);
        }
        window
    }

    /// The same bytes, in a vector that starts `lanes` earlier.
    fn moved_back(&self, lanes: usize, lane: usize) -> Window {
        let mut scatter = [0; LINE];
        scatter[lanes..].copy_from_slice(&self.scatter[..LINE - lanes]);
        let (offset, gather) = (self.offset - (lanes * lane) as isize, self.gather.map(|place| place + lanes as u8));
        Window { offset, start: self.start, mask: self.mask << lanes, gather, scatter }
    }
}

pub struct Shuffle {
    cpu: Cpu,
    /// The bytes of a vector and of a lane.
    width: usize,
    lane: usize,
    /// The bodies in a group, which is what the windows cover.
    group: usize,
    windows: Vec<Window>,
    /// The bytes of each move on the packed side. It may spill past its window, into bytes that a later one owns.
    packed_width: usize,
}

impl Shuffle {
    pub fn new(repeat: &Repeat, cpu: Cpu) -> Option<Shuffle> {
        let (width, lane): (usize, usize) = match cpu {
            Cpu::Avx512 => (64, 1),
            Cpu::Avx2 { .. } => (32, 4),
            Cpu::Baseline => return None,
        };
        let body = &repeat.body;
        let close = matches!(repeat.origins, Origins::Strided { stride, .. } if stride.unsigned_abs() < width);
        if body.size > LARGEST_BODY || (body.is_run() && !close) {
            return None;
        }
        let (mut places, mut whole_lanes) = (Vec::new(), true);
        body.each_run(0, |at, len| {
            whole_lanes &= at % lane as isize == 0 && len % lane == 0;
            places.extend((at..at + len as isize).step_by(lane));
        });
        if !whole_lanes {
            return None;
        }
        let mut group = 1;
        if let Origins::Strided { stride, .. } = repeat.origins
            && let Some(spare) = width.checked_sub(spans(&places).last()? + lane)
            && stride % lane as isize == 0
        {
            group =
                spare.checked_div(stride.unsigned_abs()).map_or(width, |more| more + 1).min(width / body.size).max(1);
            places = (0..group as isize).flat_map(|body| places.iter().map(move |at| at + body * stride)).collect();
        }
        let (mut windows, mut start, mut longest) = (Vec::new(), 0, 0);
        while start < places.len() {
            let rest = &places[start..];
            let count = spans(rest).take(width / lane).take_while(|&span| span < width).count();
            windows.push(Window::new(&rest[..count], lane, start * lane));
            (start, longest) = (start + count, longest.max(count * lane));
        }
        // A window costs about as much as four plain moves. The portable loops spend two on most runs of a struct.
        let (mut moves, least) = (0, if body.is_run() { 1 } else { 2 });
        body.each_run(0, |_, len| moves += (len / 16 + (len % 16).count_ones().min(2) as usize).max(least));
        let pays = group * moves >= 4 * windows.len() && group * body.runs > windows.len();
        pays.then_some(Shuffle { cpu, width, lane, group, windows, packed_width: longest.next_multiple_of(width / 2) })
    }

    pub fn suits<const PACK: bool>(&self, bodies: usize) -> bool {
        (PACK || self.cpu != Cpu::Avx2 { fast_masked_stores: false }) && bodies >= 2 * self.group
    }

    /// A vector that straddles two cache lines costs double. If groups are one vector apart, none need to.
    pub fn unaligned_prefix(&self, repeat: &Repeat, at: *const u8, which: &Range<usize>) -> usize {
        match repeat.origins {
            Origins::Strided { stride: stride @ 1.., .. }
                if stride as usize * self.group == self.width && which.len() >= 32 * self.group =>
            {
                let first = at.wrapping_offset(repeat.origins.get(which.start)).wrapping_offset(self.windows[0].offset);
                (first.addr().wrapping_neg() % self.width).div_ceil(stride as usize)
            }
            _ => 0,
        }
    }

    pub unsafe fn run<const PACK: bool>(&self, bodies: Bodies) -> usize {
        // The last groups are left out, whose packed moves would spill past the end.
        let reach = self.windows[self.windows.len() - 1].start + self.packed_width;
        let Some(spare) = (bodies.which.len() * bodies.size).checked_sub(reach) else { return 0 };
        let count = spare / (self.group * bodies.size) + 1;
        let first = bodies.at.wrapping_offset(bodies.origins.get(bodies.which.start));
        let aligned = self.aligned(first);
        let windows = aligned.as_ref().map_or(&self.windows[..], std::slice::from_ref);
        let groups = Groups { bodies, group: self.group, count };
        // SAFETY: the caller's promise; the windows name just the bytes of a group, and `cpu` proves the instructions.
        unsafe {
            match (self.cpu, self.packed_width) {
                (Cpu::Avx512, 32) => avx512::shuffle::<PACK, 32>(windows, groups),
                (Cpu::Avx512, _) => avx512::shuffle::<PACK, 64>(windows, groups),
                (_, 16) => avx2::shuffle::<PACK, 16>(windows, groups),
                _ => avx2::shuffle::<PACK, 32>(windows, groups),
            }
        }
        count * self.group
    }

    /// The only window, moved to an aligned address for the group at `first`, if its bytes still fit.
    fn aligned(&self, first: *const u8) -> Option<Window> {
        let [window] = &self.windows[..] else { return None };
        let excess = first.wrapping_offset(window.offset).addr() % self.width;
        let (lanes, highest) = (excess / self.lane, window.mask.ilog2() as usize);
        (lanes > 0 && (highest + lanes) * self.lane < self.width).then(|| window.moved_back(lanes, self.lane))
    }
}

/// For each prefix, the distance from its lowest place to its highest.
fn spans(places: &[isize]) -> impl Iterator<Item = usize> {
    places.iter().scan((isize::MAX, isize::MIN), |(low, high), &place| {
        (*low, *high) = (place.min(*low), place.max(*high));
        Some(high.abs_diff(*low))
    })
}

/// The first `count` groups of `group` bodies each. Only a strided loop has groups of more than one.
pub struct Groups<'a> {
    bodies: Bodies<'a>,
    group: usize,
    count: usize,
}

impl Groups<'_> {
    #[inline(always)]
    pub unsafe fn through<const PACK: bool, R: Registers>(self, windows: &[Window]) {
        // SAFETY: the caller's promise.
        unsafe {
            match windows {
                [only] => self.run::<PACK>(R::load::<PACK>(only)),
                [first, second] => {
                    let (start, first, second) = (second.start, R::load::<PACK>(first), R::load::<PACK>(second));
                    self.run::<PACK>(Pair { first, second, offset: 0, start });
                }
                _ => self.run::<PACK>(Several::<R>(windows, PhantomData)),
            }
        }
    }
}

impl Loop for Groups<'_> {
    #[inline(always)]
    unsafe fn run<const PACK: bool>(self, block: impl Block) {
        let Groups { bodies, group, count } = self;
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(Strided { at, step, .. }) = bodies.strided() {
                let step = Step { count, stride: step.stride * group as isize, size: step.size * group };
                Strided { at, packed: bodies.packed, step }.run::<PACK>(block);
            } else {
                Bodies { which: bodies.which.start..bodies.which.start + count, ..bodies }.run::<PACK>(block);
            }
        }
    }
}

/// A window in the registers of one instruction set.
pub trait Registers: Block {
    /// The processor must have that set.
    unsafe fn load<const PACK: bool>(window: &Window) -> Self;
}

/// More windows than stay in registers.
#[derive(Clone, Copy)]
struct Several<'a, R>(&'a [Window], PhantomData<R>);

impl<R: Registers> Block for Several<'_, R> {
    #[inline(always)]
    unsafe fn transfer<const PACK: bool>(self, at: *mut u8, packed: *mut u8) {
        for window in self.0 {
            // SAFETY: the caller's promise covers every window.
            unsafe { R::load::<PACK>(window).transfer::<PACK>(at, packed.add(window.start)) };
        }
    }
}
