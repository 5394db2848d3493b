//! Which host each rank runs on.

/// How ranks are dealt to hosts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Placement {
    /// Fill each host's slots with consecutive ranks, then go on to the next host
    #[default]
    Block,
    /// One rank to each host in turn, while it has a slot left
    RoundRobin,
}

impl Placement {
    /// For each rank, a position in `slots`, of which some must not be 0. When the slots run out they are used again.
    pub fn place(self, slots: &[u32], ranks: usize) -> Vec<usize> {
        let mut hosts = Vec::new();
        match self {
            Placement::Block => {
                let seats = slots.iter().enumerate().flat_map(|(host, &count)| (0..count).map(move |_| host));
                hosts.extend(seats.cycle().take(ranks));
                hosts.sort_unstable();
            }
            Placement::RoundRobin => {
                let mut open: Vec<usize> = (0..slots.len()).collect();
                let rounds = (0..).map_while(|round| {
                    open.retain(|&host| slots[host] > round);
                    (!open.is_empty()).then(|| open.clone())
                });
                let seats: Vec<usize> = rounds.flatten().take(ranks).collect();
                hosts.extend(seats.iter().cycle().take(ranks));
            }
        }
        hosts
    }
}
