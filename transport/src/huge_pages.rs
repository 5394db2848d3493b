//! Has the kernel back much-used message buffers with huge pages, which it pins and walks several times faster.
//!
//! The content and the addresses stay as they are. A region is converted only once the time lost on its small pages is
//! about what converting it costs, so a buffer that is used a few times pays nothing.

use std::sync::OnceLock;

use nix::errno::Errno;
use ringmesh_bootstrap::maps::FxHashMap;

const REGION: usize = 2 << 20;
/// Small pages cost about 45 µs per MiB moved, and a conversion about a millisecond.
const WORTH_CONVERTING: usize = 24 << 20;
/// The memory may have been unmapped and mapped again since, so the request is repeated after this much.
const WORTH_REPEATING: usize = 2 << 30;
const SAMPLE: usize = 256 << 10;
const MOST_REGIONS: usize = 4096;
/// From Linux 6.1 on; an older kernel refuses it.
const MADV_COLLAPSE: libc::c_int = 25;

pub(crate) struct HugePages {
    enabled: bool,
    /// The bytes to go until each region's next request.
    regions: FxHashMap<usize, usize>,
    draw: u32,
}

impl HugePages {
    pub fn new(enabled: bool) -> Self {
        if !enabled {
            tracing::debug!("no buffer is moved to huge pages, since RINGMESH_HUGE_PAGES is off");
        }
        Self { enabled, regions: FxHashMap::default(), draw: 0 }
    }

    /// Notes that these bytes may take part in a single copy.
    #[inline]
    pub fn note(&mut self, address: usize, len: usize) {
        // Of short copies a sample will do. It must not fall into step with a program's buffers, so it varies.
        let weight = SAMPLE.div_ceil(len.max(1));
        self.draw = self.draw.wrapping_add(0x9e37_79b9);
        if self.enabled && self.draw as usize * weight <= u32::MAX as usize {
            self.count(address, len, weight);
        }
    }

    fn count(&mut self, address: usize, len: usize, weight: usize) {
        if self.regions.len() > MOST_REGIONS {
            self.regions.clear();
        }
        for start in (address / REGION * REGION..address + len).step_by(REGION) {
            let countdown = self.regions.entry(start).or_insert(WORTH_CONVERTING);
            *countdown = countdown.saturating_sub(weight * ((address + len).min(start + REGION) - address.max(start)));
            if *countdown == 0 {
                *countdown = WORTH_REPEATING;
                convert(start);
            }
        }
    }
}

#[cold]
fn convert(start: usize) {
    // The request would override an administrator's "never". Other kernels' huge pages are not of our size.
    static WELCOME: OnceLock<bool> = OnceLock::new();
    let welcome = WELCOME.get_or_init(|| {
        let setting =
            |name| std::fs::read_to_string(format!("/sys/kernel/mm/transparent_hugepage/{name}")).unwrap_or_default();
        !setting("enabled").contains("[never]") && setting("hpage_pmd_size").trim().parse() == Ok(REGION)
    });
    if !welcome {
        tracing::debug!("the buffer at {start:#x} stays in small pages: this kernel offers no huge pages of 2 MiB");
        return;
    }
    // SAFETY: this advice changes neither the content nor the protection of any memory, and fails on unsuitable ranges.
    let outcome = Errno::result(unsafe { libc::madvise(start as *mut libc::c_void, REGION, MADV_COLLAPSE) });
    match outcome {
        Ok(_) => tracing::debug!("moved the 2 MiB at {start:#x} to a huge page, since other ranks copy it often"),
        Err(error) => tracing::debug!("the buffer at {start:#x} stays in small pages: {error}"),
    }
}
