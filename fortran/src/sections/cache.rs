//! The datatypes of recent sections. Programs pass the same shapes in every step, and making one costs more than a
//! short message.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use super::datatype::Described;
use super::section::{Level, Section};
use crate::{c, lock};

/// Enough for the faces, edges and corners of a few arrays.
const CAPACITY: usize = 128;

/// All that a section's datatype depends on.
#[derive(PartialEq)]
pub struct Shape {
    count: i64,
    datatype: c::Handle,
    run: usize,
    levels: SmallVec<[Level; 3]>,
}

/// The oldest first. A call shares its entry, so that another thread can evict it meanwhile.
static RECENT: Mutex<VecDeque<(Shape, Arc<Described>)>> = Mutex::new(VecDeque::new());

impl Shape {
    pub fn of(section: &Section, count: i64, datatype: c::Handle) -> Shape {
        Shape { count, datatype, run: section.run, levels: SmallVec::from_slice(&section.levels) }
    }

    pub fn find(&self) -> Option<Arc<Described>> {
        lock(&RECENT).iter().find(|(shape, _)| shape == self).map(|(_, described)| described.clone())
    }

    /// Does nothing for a derived datatype: once that is freed, its handle may name another.
    pub fn remember(self, described: &Arc<Described>) {
        let ([mut integers, mut addresses, mut counts, mut types], mut combiner) = ([0; 4], c::UNDEFINED);
        // SAFETY: the pointers are to live variables.
        unsafe {
            c::PMPI_Type_get_envelope_c(
                self.datatype,
                &mut integers,
                &mut addresses,
                &mut counts,
                &mut types,
                &mut combiner,
            )
        };
        if combiner == c::COMBINER_NAMED {
            let mut recent = lock(&RECENT);
            if recent.len() == CAPACITY {
                recent.pop_front();
            }
            recent.push_back((self, described.clone()));
        }
    }
}
