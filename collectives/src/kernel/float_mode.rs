//! A thread's floating-point mode: its rounding, its flushing of tiny values, and its traps.

use std::arch::asm;

/// The control bits of MXCSR on x86-64, or FPCR on aarch64. The default is that of a new process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FloatMode(u64);

/// Puts the thread's own mode back when dropped.
pub struct FloatModeGuard(Option<u64>);

#[cfg(target_arch = "x86_64")]
mod register {
    use super::asm;

    pub const DEFAULT: u64 = 0x1f80;
    /// The bits that record exceptions.
    pub const FLAGS: u64 = 0x3f;

    #[inline(always)]
    pub fn read() -> u64 {
        let mut bits = 0u32;
        // SAFETY: it stores four bytes through the pointer.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        bits.into()
    }

    pub fn write(bits: u64) {
        // SAFETY: the bits are the default or were read from the register, so no reserved one is set.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &(bits as u32), options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use super::asm;

    pub const DEFAULT: u64 = 0;
    pub const FLAGS: u64 = 0;

    #[inline(always)]
    pub fn read() -> u64 {
        let bits;
        // SAFETY: it only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nostack, preserves_flags)) };
        bits
    }

    pub fn write(bits: u64) {
        // SAFETY: the bits are the default or were read from the register.
        unsafe { asm!("msr fpcr, {}", in(reg) bits, options(nostack, preserves_flags)) };
    }
}

impl Default for FloatMode {
    /// Rounding to nearest, with subnormal numbers and no traps.
    #[inline(always)]
    fn default() -> Self {
        Self(register::DEFAULT)
    }
}

impl FloatMode {
    /// That of this thread.
    pub fn current() -> Self {
        Self(register::read() & !register::FLAGS)
    }

    /// Makes it this thread's mode while the guard lives. The compiler knows nothing of modes, so the arithmetic must
    /// be in a function that it cannot move, such as one behind a pointer.
    #[inline(always)]
    pub fn enter(self) -> FloatModeGuard {
        let own = Some(register::read()).filter(|own| own & !register::FLAGS != self.0);
        own.inspect(|_| register::write(self.0));
        FloatModeGuard(own)
    }
}

impl Drop for FloatModeGuard {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.into_iter().for_each(register::write);
    }
}
