//! Copies to and from memory that another thread or process may be using.
//!
//! A plain copy would be a data race, which safe code could then cause with a put and a get. The compiler cannot see
//! into assembly, so a copy made there is as good as one relaxed atomic access to each byte.

use std::arch::asm;
use std::sync::atomic::{Ordering, fence};

use crate::data::View;

/// The step in which scattered bytes of the caller's are packed.
const BOUNCE: usize = 4 << 10;

/// # Safety
/// As for [`std::ptr::copy`], but for races.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each block moves the `len` bytes. The call keeps to the C convention, with a stack aligned for it.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        match len {
            8 => asm!("mov {0}, [{1}]", "mov [{2}], {0}", out(reg) _, in(reg) from, in(reg) to, options(nostack)),
            4 => asm!("mov {0:e}, [{1}]", "mov [{2}], {0:e}", out(reg) _, in(reg) from, in(reg) to, options(nostack)),
            _ => {
                asm!("call {}", in(reg) libc::memmove as *const (), in("rdi") to, in("rsi") from, in("rdx") len, clobber_abi("C"))
            }
        }
        #[cfg(target_arch = "aarch64")]
        match len {
            8 => asm!("ldr {0}, [{1}]", "str {0}, [{2}]", out(reg) _, in(reg) from, in(reg) to, options(nostack)),
            4 => asm!("ldr {0:w}, [{1}]", "str {0:w}, [{2}]", out(reg) _, in(reg) from, in(reg) to, options(nostack)),
            _ => {
                asm!("blr {}", in(reg) libc::memmove as *const (), in("x0") to, in("x1") from, in("x2") len, clobber_abi("C"))
            }
        }
    }
}

/// Fills `memory`, which is a row of a window, from the start of `from`. It takes effect after this thread's earlier
/// accesses.
#[inline(always)]
pub(crate) fn put(memory: View, from: View) {
    fence(Ordering::Release);
    let (Some(to), from) = (memory.contiguous(), from.slice(0, memory.len())) else { unreachable!("it is a row") };
    match from.contiguous() {
        // SAFETY: both views have that length.
        Some(from) => unsafe { copy(from, to, memory.len()) },
        None => in_steps(memory.len(), |offset, bounce| {
            from.read(offset, bounce);
            // SAFETY: the step lies in the view.
            unsafe { copy(bounce.as_ptr(), to.add(offset), bounce.len()) }
        }),
    }
}

/// The reverse of [`put`]. It takes effect before this thread's later accesses.
#[inline(always)]
pub(crate) fn get(memory: View, into: View) {
    let (Some(from), into) = (memory.contiguous(), into.slice(0, memory.len())) else { unreachable!("it is a row") };
    match into.contiguous() {
        // SAFETY: both views have that length.
        Some(to) => unsafe { copy(from, to, memory.len()) },
        None => in_steps(memory.len(), |offset, bounce| {
            // SAFETY: the step lies in the view.
            unsafe { copy(from.add(offset), bounce.as_mut_ptr(), bounce.len()) };
            into.write(offset, bounce);
        }),
    }
    fence(Ordering::Acquire);
}

/// Visits `len` bytes a step at a time, with the offset of the step and room for it.
#[inline(never)]
pub(super) fn in_steps(len: usize, mut step: impl FnMut(usize, &mut [u8])) {
    let mut bounce = [0; BOUNCE];
    (0..len).step_by(BOUNCE).for_each(|offset| step(offset, &mut bounce[..BOUNCE.min(len - offset)]));
}
