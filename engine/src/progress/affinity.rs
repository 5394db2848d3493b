//! Keeps ranks evenly spread over their cores while they wait for each other.
//!
//! The kernel sees little reason to move ranks that mostly yield, and a collective is as slow as the fullest core. Beside
//! busy programs it even puts a woken rank on its waker's core. So a waiting rank now and then moves to a core of its own
//! choice. It is not bound there: the kernel may still balance ranks that compute.

use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use ringmesh_bootstrap::shared_core;
use smallvec::SmallVec;

const YIELDS_PER_LOOK: u32 = 8;
/// A move costs tens of microseconds, and the kernel may have had its reasons.
const BETWEEN_MOVES: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(crate) struct Affinity {
    /// This rank's place among those of its host, and their number; `None` if each has a core.
    place: Option<(u32, u32)>,
    core: Option<usize>,
    yields: u32,
    moved: Option<Instant>,
}

impl Affinity {
    pub fn at(place: u32, ranks: u32) -> Self {
        Self { place: Some((place, ranks)), ..Self::default() }
    }

    /// Where this thread runs, if ranks share cores.
    pub fn current_core(&self) -> Option<u32> {
        self.place.and_then(|_| this_core())
    }

    /// To be called before each yield.
    #[inline]
    pub fn before_yield(&mut self) {
        self.yields = self.yields.wrapping_add(1);
        if self.yields.is_multiple_of(YIELDS_PER_LOOK) {
            self.move_to_own_core();
        }
    }

    fn move_to_own_core(&mut self) -> Option<()> {
        let (place, ranks) = self.place?;
        if self.core == sched_getcpu().ok() {
            return None;
        }
        // Under a quota there are cores enough, and nothing to spread.
        let own = |cores: &[usize]| {
            let count = Some(cores.len() as u32).filter(|&count| count < ranks)?;
            cores.get(shared_core(place, ranks, count) as usize).copied()
        };
        self.core = Some(self.move_to(own)?);
        Some(())
    }

    /// Moves on to the next core that this thread may use, if it has several. It first has `announce` name that, or the
    /// peer that gets the old core at once would move too.
    pub fn leave(&mut self, core: u32, announce: impl FnOnce(u32)) -> bool {
        let next = |cores: &[usize]| {
            let (earlier, later) = cores.split_at(cores.partition_point(|&other| other <= core as usize));
            let next = later.iter().chain(earlier).copied().find(|&other| other != core as usize);
            next.inspect(|&next| announce(next as u32))
        };
        self.move_to(next).is_some()
    }

    /// Moves to the core that `choose` picks among those allowed. Any failure leaves the thread where it is.
    fn move_to(&mut self, choose: impl FnOnce(&[usize]) -> Option<usize>) -> Option<usize> {
        if self.moved.is_some_and(|moved| moved.elapsed() < BETWEEN_MOVES) {
            return None;
        }
        self.moved = Some(Instant::now());
        let this_thread = Pid::from_raw(0);
        let allowed = sched_getaffinity(this_thread).ok()?;
        let cores: SmallVec<[usize; 64]> =
            (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)).collect();
        let core = choose(&cores)?;
        let mut only = CpuSet::new();
        only.set(core).ok()?;
        sched_setaffinity(this_thread, &only).ok()?;
        // Somebody may have bound the thread while it waited for its new core.
        let is_bound_to = |cores: CpuSet| sched_getaffinity(this_thread) == Ok(cores);
        is_bound_to(only).then_some(())?;
        // A thread that was not bound must still follow its cgroup when that gets more cores.
        let mut any = CpuSet::new();
        (0..CpuSet::count()).for_each(|core| _ = any.set(core));
        if sched_setaffinity(this_thread, &any).is_err() || !is_bound_to(allowed) {
            sched_setaffinity(this_thread, &allowed).ok()?;
        }
        Some(core)
    }
}

/// Where this thread runs.
pub(super) fn this_core() -> Option<u32> {
    sched_getcpu().ok().map(|core| core as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_move_leaves_the_affinity_as_it_was() {
        let this_thread = Pid::from_raw(0);
        let mut one_core = CpuSet::new();
        one_core.set(sched_getcpu().unwrap()).unwrap();
        for allowed in [sched_getaffinity(this_thread).unwrap(), one_core] {
            sched_setaffinity(this_thread, &allowed).unwrap();
            for place in [0, 4095] {
                assert_eq!(Affinity::at(place, 4096).move_to_own_core(), Some(()));
                assert_eq!(sched_getaffinity(this_thread), Ok(allowed));
            }
            let core = this_core().unwrap();
            let others =
                (0..CpuSet::count() as u32).filter(|&it| it != core && allowed.is_set(it as usize) == Ok(true));
            let others = Vec::from_iter(others);
            let mut next = None;
            assert_eq!(Affinity::default().leave(core, |core| next = Some(core)), !others.is_empty());
            assert!(next.map_or(others.is_empty(), |next| others.contains(&next)), "from {core} to {next:?}");
            assert_eq!(sched_getaffinity(this_thread), Ok(allowed));
        }
    }
}
