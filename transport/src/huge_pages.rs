//! Has the kernel back much-used message buffers with huge pages, which it pins and walks several times faster.
//!
//! The content and the addresses stay as they are. A region is converted only once the time lost on its small pages is
//! about what converting it costs, so a buffer that is used a few times pays nothing.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

const REGION: usize = 2 << 20;
/// Small pages cost about 45 µs per MiB moved, and a conversion about a millisecond.
const WORTH_CONVERTING: usize = 24 << 20;
/// The memory may have been unmapped and mapped again since, so the request is repeated after this much.
const WORTH_REPEATING: usize = 2 << 30;
const MOST_REGIONS: usize = 4096;
/// From Linux 6.1 on; an older kernel refuses it.
const MADV_COLLAPSE: libc::c_int = 25;

struct Region {
    /// Bytes to go until the next request.
    countdown: usize,
    huge: bool,
}

#[derive(Default)]
pub(crate) struct HugePages(FxHashMap<usize, Region>);

impl HugePages {
    /// Notes that these bytes are being lent or fetched, and returns whether all lie in huge pages.
    pub fn note(&mut self, address: usize, len: usize) -> bool {
        if self.0.len() > MOST_REGIONS {
            self.0.clear();
        }
        let mut huge = true;
        for start in (address / REGION * REGION..address + len).step_by(REGION) {
            let region = self.0.entry(start).or_insert(Region { countdown: WORTH_CONVERTING, huge: false });
            region.countdown =
                region.countdown.saturating_sub((address + len).min(start + REGION) - address.max(start));
            if region.countdown == 0 {
                *region = Region { countdown: WORTH_REPEATING, huge: convert(start) };
            }
            huge &= region.huge;
        }
        huge
    }
}

#[cold]
fn convert(start: usize) -> bool {
    // The request would override an administrator's "never". Other kernels' huge pages are not of our size.
    static WELCOME: OnceLock<bool> = OnceLock::new();
    let welcome = WELCOME.get_or_init(|| {
        let setting =
            |name| std::fs::read_to_string(format!("/sys/kernel/mm/transparent_hugepage/{name}")).unwrap_or_default();
        !setting("enabled").contains("[never]") && setting("hpage_pmd_size").trim().parse() == Ok(REGION)
    });
    // SAFETY: this advice changes neither the content nor the protection of any memory, and fails on unsuitable ranges.
    *welcome && unsafe { libc::madvise(start as *mut libc::c_void, REGION, MADV_COLLAPSE) } == 0
}
