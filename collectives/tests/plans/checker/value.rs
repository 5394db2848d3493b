//! Symbolic elements.

use super::Fault;

/// What is known of one element in memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value {
    /// A bit for each rank whose input is in it.
    pub contributors: u64,
    /// The index in those inputs.
    pub position: usize,
    /// Whether they stand in rank order.
    pub ordered: bool,
    /// A fingerprint of the expression, with its brackets and the order of its operands.
    pub expression: u64,
    /// Whether a computed value was stored in the element type.
    pub rounded: bool,
    pub averaged: bool,
}

impl Value {
    pub fn input(rank: usize, position: usize) -> Value {
        let contributors = 1 << rank;
        Value { contributors, position, ordered: true, expression: contributors, rounded: false, averaged: false }
    }

    pub fn combine(self, right: Value, widens: bool) -> Result<Value, Fault> {
        if self.contributors & right.contributors != 0 || self.position != right.position {
            return Err(Fault::WrongOperands);
        }
        self.may_be_operand(widens)?;
        right.may_be_operand(widens)?;
        Ok(Value {
            contributors: self.contributors | right.contributors,
            ordered: self.ordered && right.ordered && self.contributors.ilog2() < right.contributors.trailing_zeros(),
            expression: mix(mix(self.expression).wrapping_add(right.expression)),
            ..self
        })
    }

    pub fn average(self, widens: bool) -> Result<Value, Fault> {
        self.may_be_operand(widens)?;
        Ok(Value { averaged: true, ..self })
    }

    pub fn stored(self, wide: bool) -> Value {
        let computed = self.averaged || self.contributors.count_ones() > 1;
        Value { rounded: self.rounded || (computed && !wide), ..self }
    }

    fn may_be_operand(self, widens: bool) -> Result<(), Fault> {
        match self {
            Value { averaged: true, .. } => Err(Fault::WrongOperands),
            Value { rounded: true, .. } if widens => Err(Fault::RoundedTwice),
            _ => Ok(()),
        }
    }
}

/// The finaliser of SplitMix64.
pub fn mix(bits: u64) -> u64 {
    let bits = bits.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
