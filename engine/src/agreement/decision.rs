//! What is agreed on: some flags, and who is absent.

use std::collections::BTreeMap;

use crate::membership::Communicator;

/// Why a member takes no part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Absence {
    /// It is lost, and some member has not acknowledged that.
    Lost,
    Acknowledged,
    Finalized,
}

/// One member's value, or the combination of several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Decision {
    /// The bitwise AND of the members' flags.
    pub flags: u64,
    /// By rank.
    pub absent: BTreeMap<u32, Absence>,
}

impl Decision {
    /// This rank's own value.
    pub(super) fn of(communicator: &Communicator, flags: u64) -> Self {
        let absence = |place| if place < communicator.acknowledged { Absence::Acknowledged } else { Absence::Lost };
        let lost = communicator.lost.iter().enumerate();
        Self { flags, absent: lost.map(|(place, (rank, _))| (*rank, absence(place))).collect() }
    }

    pub(super) fn combine(&mut self, other: &Self) {
        self.flags &= other.flags;
        let differing = self.absent.iter_mut().filter(|(rank, absence)| other.absent.get(rank) != Some(absence));
        differing.for_each(|(_, absence)| *absence = Absence::Lost);
        other.absent.keys().for_each(|&rank| _ = self.absent.entry(rank).or_insert(Absence::Lost));
    }

    /// One word for each absent member.
    pub(super) fn encode(&self) -> Vec<u8> {
        self.absent.iter().flat_map(|(rank, &absence)| (rank << 2 | absence as u32).to_le_bytes()).collect()
    }

    pub(super) fn decode(flags: u64, payload: &[u8]) -> Option<Self> {
        let (words, []) = payload.as_chunks() else { return None };
        let entry = |word: u32| {
            Some((word >> 2, *[Absence::Lost, Absence::Acknowledged, Absence::Finalized].get(word as usize & 3)?))
        };
        Some(Self { flags, absent: words.iter().map(|&word| entry(u32::from_le_bytes(word))).collect::<Option<_>>()? })
    }
}
