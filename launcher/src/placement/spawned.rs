//! Where the ranks of a spawned world go: to free slots in the order of the hosts, and then to the least loaded.

use std::collections::HashMap;

use ringmesh_bootstrap::dynamic::SpawnProgram;
use ringmesh_bootstrap::hardware::Unit;

use super::{Plan, PlanBuilder, Planner, Shapes};
use crate::hosts::{self, Entry};
use crate::tree::Access;
use crate::{Error, Result};

impl Planner {
    /// `running` gives how many ranks a host has now, or `None` if the job has lost it.
    pub(crate) fn plan_spawn(
        &self,
        programs: &[SpawnProgram],
        shapes: Shapes,
        running: &dyn Fn(&str, Access) -> Option<u32>,
    ) -> Result<Plan> {
        let slots_of = |entry: &Entry| {
            entry
                .slots
                .unwrap_or_else(|| shapes(&entry.name, self.hosts.access(&entry.name))[Unit::Core as usize].max(1))
        };
        let mut plan = PlanBuilder::new(&self.hosts, self.hosts.entries.iter().map(slots_of).map(u64::from).sum());
        let mut added = HashMap::<String, u32>::new();
        for (index, program) in programs.iter().enumerate() {
            let named = self.named_by(program)?;
            // The slots of a list that the program gives are all for this world.
            let load = |entry: &Entry| match named {
                Some(_) => Some(0),
                None => running(&entry.name, self.hosts.access(&entry.name)),
            };
            let entries = hosts::merge(named.as_ref().unwrap_or(&self.hosts.entries));
            let usable = entries.iter().filter(|entry| slots_of(entry) > 0);
            let usable = Vec::from_iter(usable.filter_map(|entry| Some((&entry.name, slots_of(entry), load(entry)?))));
            for _ in 0..program.ranks {
                let rounds =
                    |(name, slots, load): &&(&String, u32, u32)| (load + added.get(*name).unwrap_or(&0)) / slots;
                let (name, ..) =
                    usable.iter().min_by_key(rounds).ok_or_else(|| Error::new("no host is left to spawn on"))?;
                *added.entry((*name).clone()).or_default() += 1;
                plan.add(name, index, None);
            }
        }
        Ok(plan.finish())
    }

    fn named_by(&self, program: &SpawnProgram) -> Result<Option<Vec<Entry>>> {
        match (&program.hosts, &program.hostfile) {
            (Some(list), _) => self.hosts.select(std::slice::from_ref(list)).map(Some),
            (None, Some(file)) => hosts::hostfile_entries(&file.display().to_string(), &hosts::read(file)?).map(Some),
            (None, None) => Ok(None),
        }
    }
}
