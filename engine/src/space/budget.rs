//! A limit on the work of one walk, so that no input can make a trace outlast a profiler's period.

/// What a walk may still spend, in units of about the time that decoding one instruction takes.
/// Steps by cached rules are free: the client's buffer or loop bounds their number.
#[derive(Clone, Copy)]
pub struct Budget(u32);

impl Budget {
    /// For a trace of this process.
    pub const TRACE: Self = Self(1 << 15);
    /// For reports and tools, which want every frame and can wait for it.
    pub const UNLIMITED: Self = Self(u32::MAX);

    #[inline]
    pub fn left(self) -> u32 {
        self.0
    }

    #[inline]
    pub fn is_limited(self) -> bool {
        self.0 != Self::UNLIMITED.0
    }

    #[inline]
    pub fn spend(&mut self, units: u32) {
        if self.is_limited() {
            self.0 = self.0.saturating_sub(units);
        }
    }

    /// Whether a job that this budget cuts short would fare little better in any other walk, so
    /// that its failure may be cached.
    pub fn is_ample(self) -> bool {
        self.0 >= Self::TRACE.0 / 4 * 3
    }
}
