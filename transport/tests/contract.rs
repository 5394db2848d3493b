//! The contract of `Link`, for every kind of link. Both ends are driven by one thread, so no method may wait.

use std::sync::Arc;

use ringmesh_bootstrap::{Card, Directory, Secret, Settings};
use ringmesh_transport::memory::Switch;
use ringmesh_transport::{
    AddressBook, Event, Header, LinkKind, Listeners, MAX_INLINE, Mesh, Network, Options, PeerId, Runs, SingleCopy,
    Sockets, Source,
};

/// Around each limit: a cell, the inline length, a piece, a chunk, a link's window.
const LENGTHS: [usize; 10] = [0, 1, 32, 33, MAX_INLINE, MAX_INLINE + 1, 9000, 70_000, 300_000, 3_000_000];
/// A link that has done nothing in so many rounds is stuck.
const ROUNDS: usize = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Tcp,
    SharedMemory,
    /// The same, with long frames offered for a single copy.
    SingleCopy,
    InMemory,
}

struct Pair {
    kind: Kind,
    meshes: [Mesh; 2],
    switch: Switch,
    /// The frame that each end is reading.
    partial: [Option<(Header, Vec<u8>)>; 2],
}

struct Bytes<'a>(&'a [u8], Kind);

impl Source for Bytes<'_> {
    fn copy_to(&self, offset: usize, out: &mut [u8]) {
        self.0.copy_to(offset, out);
    }

    fn runs<'a>(&'a self, offset: usize, len: usize, runs: &mut Runs<'a>) {
        self.0.runs(offset, len, runs);
    }

    fn single_copy(&self) -> Option<SingleCopy> {
        let address = self.0.as_ptr().expose_provenance();
        (self.1 == Kind::SingleCopy).then_some(SingleCopy { address, sender_is_busy: true })
    }
}

fn frame(number: u32, len: usize) -> (Header, Vec<u8>) {
    let payload =
        (number..number + 251).map(|byte| byte as u8).collect::<Vec<_>>().repeat(len / 251 + 1)[..len].to_vec();
    (Header::new(5, len, !u64::from(number), number, [7, len as u64]), payload)
}

fn for_each_kind(check: impl Fn(Pair)) {
    for kind in [Kind::Tcp, Kind::SharedMemory, Kind::SingleCopy, Kind::InMemory] {
        println!("{kind:?}");
        check(Pair::new(kind));
    }
}

impl Pair {
    fn new(kind: Kind) -> Self {
        let (secret, switch) = (Secret::random(), Switch::new(100_000));
        let settings = Settings { tcp_only: matches!(kind, Kind::Tcp | Kind::InMemory), ..Settings::default() };
        let mut cards = vec![Card { pid: std::process::id(), cores: 2, ..Card::default() }; 2];
        let mut listeners =
            Vec::from_iter(cards.iter_mut().map(|card| Listeners::open(&settings, true, card).unwrap())).into_iter();
        let meshes = [0, 1].map(|rank| {
            let book = Arc::new(AddressBook::new(
                Directory::from_cards(cards.clone()),
                PeerId { job: 1, rank: 0 },
                rank,
                secret.clone(),
            ));
            let network: Box<dyn Network> = match kind {
                Kind::InMemory => switch.network(book.clone()),
                _ => Box::new(Sockets::new(book.clone(), listeners.next().unwrap(), None, settings.clone()).unwrap()),
            };
            Mesh::new(book, network, Options { oversubscribed: false, single_copy: true, huge_pages: false }).unwrap()
        });
        let mut pair = Self { kind, meshes, switch, partial: [None, None] };
        pair.transfer(0, &frame(0, 0));
        assert_eq!(pair.meshes[0].kind(1) == LinkKind::Stream, settings.tcp_only);
        pair
    }

    /// Lets the network do what it can.
    fn round(&mut self) {
        self.meshes.iter_mut().for_each(Mesh::flush);
        self.switch.take_departures().into_iter().for_each(|route| _ = self.switch.deliver(route, usize::MAX));
        self.meshes.iter_mut().for_each(|mesh| mesh.refresh_all(true));
    }

    fn until<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Option<T>) -> T {
        let round = |_| {
            self.round();
            attempt(self)
        };
        (0..ROUNDS).find_map(round).expect("the link is stuck")
    }

    fn write(&mut self, end: usize, (header, payload): &(Header, Vec<u8>)) -> bool {
        self.meshes[end].write(1 - end as u32, header, &Bytes(payload, self.kind), true)
    }

    /// It looks only at the links that have signalled news, as a rank with many peers does.
    fn read(&mut self, end: usize) -> Option<(Header, Vec<u8>)> {
        let (mesh, peer) = (&mut self.meshes[end], 1 - end as u32);
        mesh.active().contains(&peer).then_some(())?;
        let (header, mut payload) = self.partial[end].take().or_else(|| Some((mesh.peek(peer)?, Vec::new())))?;
        if mesh.read(peer, header.payload_len(), &mut payload) {
            return Some((header, payload));
        }
        self.partial[end] = Some((header, payload));
        None
    }

    fn transfer(&mut self, from: usize, frame: &(Header, Vec<u8>)) {
        let (mut written, mut read) = (false, None);
        self.until(|pair| {
            written = written || pair.write(from, frame);
            read = read.take().or_else(|| pair.read(1 - from));
            (written && read.is_some()).then_some(())
        });
        assert!(read.as_ref() == Some(frame), "a frame of {} bytes changed", frame.1.len());
    }

    /// Writes until the link takes no more, and returns how many frames it took.
    fn fill(&mut self, end: usize, len: usize) -> u32 {
        let is_taken = |&number: &u32| {
            (0..50).any(|_| {
                self.write(end, &frame(number, len)) || {
                    self.round();
                    false
                }
            })
        };
        let taken = (0..(64 << 20) / (len as u32 + 32)).take_while(is_taken).count() as u32;
        assert!(taken > 0 && (taken as usize + 1) * (len + 32) < 32 << 20, "it took {taken} frames");
        taken
    }
}

#[test]
fn frames_arrive_whole_once_and_in_order_both_ways_at_once() {
    for_each_kind(|mut pair| {
        let frames = Vec::from_iter(
            (0..).zip(LENGTHS.iter().chain(LENGTHS.iter().rev())).map(|(number, &len)| frame(number, len)),
        );
        let (mut written, mut read) = ([0; 2], [0; 2]);
        pair.until(|pair| {
            for end in 0..2 {
                while written[end] < frames.len() && pair.write(end, &frames[written[end]]) {
                    written[end] += 1;
                }
                while let Some(frame) = pair.read(end) {
                    assert!(frame == frames[read[end]], "frame {} changed", read[end]);
                    read[end] += 1;
                }
            }
            (read == [frames.len(); 2] && written == read).then_some(())
        });
        (0..10).for_each(|_| pair.round());
        assert!(pair.read(0).is_none() && pair.read(1).is_none());
    });
}

#[test]
fn a_full_link_refuses_frames_and_holds_up_nothing_else() {
    for_each_kind(|mut pair| {
        let taken = pair.fill(0, MAX_INLINE);
        pair.transfer(1, &frame(0, 70_000));
        for number in 0..taken {
            assert!(pair.until(|pair| pair.read(1)) == frame(number, MAX_INLINE));
        }
        // A short frame that was refused left no trace, so another may follow.
        pair.transfer(0, &frame(1, 3));
    });
}

#[test]
fn a_short_frame_that_is_shown_whole_is_read_in_one_piece() {
    for_each_kind(|mut pair| {
        for len in LENGTHS.into_iter().filter(|&len| len <= MAX_INLINE) {
            let (sent, mut payload) = (frame(3, len), Vec::new());
            assert!(pair.write(0, &sent));
            let header = pair.until(|pair| pair.meshes[1].has_frame(0).then(|| pair.meshes[1].peek_whole(0))?);
            assert!(pair.meshes[1].read(0, len, &mut payload) && (header, payload) == sent);
        }
    });
}

#[test]
fn a_recalled_source_is_not_read_again() {
    for_each_kind(|mut pair| {
        let (mut first, copy) = (frame(1, 12_000_000), frame(1, 12_000_000));
        assert!(!pair.write(0, &first));
        pair.meshes[0].recall(1, true);
        first.1.fill(0);
        pair.transfer(0, &copy);
    });
}

#[test]
fn what_was_delivered_is_read_before_the_end_is_told() {
    for_each_kind(|mut pair| {
        (0..3).for_each(|number| assert!(pair.write(0, &frame(number, 100))));
        pair.until(|pair| (!pair.meshes[0].has_undelivered(1)).then_some(()));
        pair.meshes[0].shut_down();
        for number in 0..3 {
            assert!(pair.until(|pair| pair.read(1)) == frame(number, 100) && !pair.meshes[1].has_events());
        }
        // Writing to such a link is harmless.
        pair.write(1, &frame(0, 10));
        let events = pair.until(|pair| {
            (pair.read(1).is_none() && pair.meshes[1].has_events()).then(|| pair.meshes[1].take_events())
        });
        assert!(matches!(events[..], [Event::Broken { peer: 0, .. }]), "{events:?}");
        assert!(!pair.write(1, &frame(0, 10)));
    });
}
