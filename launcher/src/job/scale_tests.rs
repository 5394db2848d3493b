//! Counts the control traffic of a job with no processes: it starts, does one allreduce, and ends.
//!
//! The coordinator, the tree's shape and routes, the addressing and the frames are the real ones, and each rank looks up
//! the peers of its real allreduce plan. The launcher's environment, which crosses each link once, is left out.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use ringmesh_bootstrap::control::{Joining, ToRank};
use ringmesh_bootstrap::coordinator::{Action, Coordinator, Event, Exit};
use ringmesh_bootstrap::{Card, Down, RankState, Report, Traffic, Up};
use ringmesh_collectives::{self as collectives, Kind, Shape, Topology};

use super::FAN_OUT;
use super::nodes::Nodes;
use crate::link::{Assignment, Frame, FromAgent, NEIGHBOUR, NodeId, RankNews, Setup, ToAgent, ToNeighbour};
use crate::tree::{Access, Routes, Target, TreeSettings};

#[derive(Clone, Copy, Debug, Default)]
struct Count {
    frames: u64,
    bytes: u64,
}

impl Count {
    fn add(&mut self, frame: &Frame) {
        self.frames += 1;
        self.bytes += frame.bytes().len() as u64;
    }
}

/// The launcher, or an agent.
#[derive(Default)]
struct Parent {
    routes: Routes,
    children: Vec<(NodeId, Parent)>,
}

struct Job {
    nodes: Nodes,
    coordinator: Coordinator,
    now: Instant,
    counts: Counts,
    launcher: Parent,
    /// For each rank, the cards that it has got.
    cards: Vec<usize>,
    has_ended: bool,
}

#[derive(Debug, Default)]
struct Counts {
    /// On the launcher's own links.
    launcher: Count,
    /// On all links of the tree.
    tree: Count,
    /// For each node, the links between it and the launcher.
    depths: Vec<usize>,
}

impl Counts {
    fn cross(&mut self, frame: &Frame, depth: usize) {
        self.tree.add(frame);
        if depth == 0 {
            self.launcher.add(frame);
        }
    }

    fn report(&mut self, node: NodeId, message: &FromAgent) {
        let frame = Frame::new(node, message, &[]);
        (0..self.depths[node as usize]).for_each(|depth| self.cross(&frame, depth));
    }
}

impl Parent {
    fn start(targets: Vec<Target>, fan_out: usize, depth: usize, counts: &mut Counts) -> Parent {
        let mut parent = Parent::default();
        for mut descendants in parent.routes.add(targets, fan_out) {
            let target = descendants.remove(0);
            let (node, time) = (target.node, Duration::from_secs(15));
            let settings = TreeSettings {
                fan_out,
                remote_shell: vec!["ssh".to_owned()],
                tool_path: None,
                launcher_environment: None,
                host_timeout: time,
                join_timeout: time,
                grace: time,
                survey: Default::default(),
            };
            let setup = ToNeighbour::Setup(Box::new(Setup { target, descendants: descendants.clone(), settings }));
            counts.cross(&Frame::new(NEIGHBOUR, &setup, &[]), depth);
            counts.depths[node as usize] = depth + 1;
            counts.report(node, &FromAgent::Ready(Default::default()));
            parent.children.push((node, Parent::start(descendants, fan_out, depth + 1, counts)));
        }
        assert!(parent.children.len() <= fan_out);
        parent
    }

    /// Collects the nodes that the frame passes through.
    fn send(&self, frame: &Frame, depth: usize, counts: &mut Counts, reached: &mut BTreeSet<NodeId>) {
        for (node, child) in &self.children[self.routes.toward(frame.node())] {
            counts.cross(frame, depth);
            reached.insert(*node);
            child.send(frame, depth + 1, counts, reached);
        }
    }
}

impl Job {
    fn send(&mut self, frames: &[Frame]) -> BTreeSet<NodeId> {
        let mut reached = BTreeSet::new();
        frames.iter().for_each(|frame| self.launcher.send(frame, 0, &mut self.counts, &mut reached));
        reached
    }

    /// The ranks of one host after the other do something, and the launcher takes a turn after each host.
    fn step(&mut self, events: impl Fn(u32) -> Vec<Event>) {
        for node in 0..self.counts.depths.len() as NodeId {
            for &rank in &self.nodes[node].ranks {
                for event in events(rank) {
                    self.counts.report(node, &FromAgent::Rank(rank, RankNews::Event(event.clone())));
                    self.coordinator.handle(self.now, rank, event);
                }
            }
            for action in self.coordinator.actions(self.now) {
                self.act(action);
            }
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Send { ranks, message } => {
                let reached = self.send(&self.nodes.control_frames(ranks.clone(), &message));
                assert!(ranks.iter().all(|&rank| reached.contains(&self.nodes.node_of(rank).unwrap())));
                if let ToRank::Down(Down::Card { .. }) = message {
                    self.cards[ranks[0] as usize] += 1;
                }
            }
            Action::End { status: 0, verdict: None } => self.has_ended = true,
            other => panic!("a healthy job got {other:?}"),
        }
    }
}

/// The ranks that each rank sends to in an allreduce of eight bytes.
fn allreduce_peers(host_of: &[NodeId]) -> Vec<BTreeSet<u32>> {
    let topology = Topology::new(host_of.to_vec(), host_of.to_vec(), 1);
    let shape = Shape { element_size: 8, ..Shape::new(Kind::Allreduce, 1) };
    let receiver =
        |step: collectives::Step| if let collectives::Action::Send { to, .. } = step.action { Some(to) } else { None };
    let peers =
        |rank| collectives::plan(&shape, &topology, rank, None).steps.into_iter().filter_map(receiver).collect();
    (0..host_of.len() as u32).map(peers).collect()
}

fn card(rank: u32, node: NodeId) -> Card {
    let addresses = [format!("10.1.{}.{}:40000", node / 250, node % 250), "127.0.0.1:40000".to_owned()];
    Card {
        host: format!("node{node:04}"),
        host_key: u64::MAX - u64::from(node),
        pid: 100_000 + rank,
        cores: 128,
        cache_domain: Some(rank % 128 / 8),
        local_socket: Some(format!("ringmesh.{rank:032x}")),
        addresses: addresses.iter().map(|address| address.parse().unwrap()).collect(),
    }
}

fn run(hosts: u32, ranks_per_host: u32, fan_out: usize) -> Counts {
    let (mut nodes, mut targets) = (Nodes::default(), Vec::new());
    (0..hosts).for_each(|node| _ = nodes.find_or_add(&card(0, node).host, Access::RemoteShell, &mut targets));
    let host_of = Vec::from_iter((0..hosts * ranks_per_host).map(|rank| rank / ranks_per_host));
    nodes.add_ranks(&host_of);
    let mut counts = Counts { depths: vec![0; hosts as usize], ..Counts::default() };
    let mut job = Job {
        coordinator: Coordinator::new(host_of.iter().map(|&node| nodes[node].host().to_owned()).collect(), false),
        launcher: Parent::start(targets, fan_out, 0, &mut counts),
        nodes,
        now: Instant::now(),
        counts,
        cards: vec![0; host_of.len()],
        has_ended: false,
    };
    for node in 0..hosts {
        let ranks = Vec::from_iter(job.nodes[node].ranks.iter().map(|&rank| (rank, 0)));
        for &(rank, _) in &ranks {
            job.counts.report(node, &FromAgent::Rank(rank, RankNews::Started { pid: card(rank, node).pid }));
        }
        job.send(&[Frame::new(node, &ToAgent::Start(Assignment { host_index: node, ranks, slots: Vec::new() }), &[])]);
    }

    let (size, peers) = (host_of.len() as u32, allreduce_peers(&host_of));
    job.step(|rank| {
        vec![Event::Joined(Joining { card: card(rank, host_of[rank as usize]), size, ..Joining::default() })]
    });
    job.step(|rank| peers[rank as usize].iter().map(|&rank| Event::Up(Up::LookUp { rank })).collect());
    assert_eq!(job.cards, Vec::from_iter(peers.iter().map(BTreeSet::len)));
    job.step(|rank| {
        let traffic = peers[rank as usize].iter().map(|&peer| Traffic { peer, sent: 1, received: 1 }).collect();
        let report = Report { state: RankState::Finalized, traffic, collectives: Vec::new() };
        vec![Event::Up(Up::Report(report)), Event::Closed, Event::Exited(Exit::Code(0))]
    });
    assert!(job.has_ended);
    job.counts
}

#[test]
fn ten_times_the_hosts_take_little_more_than_ten_times_the_traffic() {
    let (small, large) = (run(10, 10, 4), run(100, 10, 4));
    assert!(large.launcher.frames <= 15 * small.launcher.frames, "{small:?} {large:?}");
    assert!(large.launcher.bytes <= 15 * small.launcher.bytes, "{small:?} {large:?}");
    assert_eq!(large.depths.iter().max(), Some(&4));
}

#[test]
#[ignore = "prints the table of docs/clusters.md"]
fn print_the_traffic_of_large_jobs() {
    println!("| Ranks | Hosts | Levels | Launcher: frames | Launcher: MB | Tree: frames | Tree: MB |");
    for hosts in [10, 100, 1000] {
        let Counts { launcher, tree, depths } = run(hosts, 100, FAN_OUT as usize);
        let [launcher, tree] =
            [launcher, tree].map(|count| format!("{} | {:.1}", count.frames, count.bytes as f64 / 1e6));
        println!("| {} | {hosts} | {} | {launcher} | {tree} |", 100 * hosts, depths.iter().max().unwrap());
    }
}
