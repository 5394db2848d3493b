//! A queue that finds its oldest entry matching a key, in constant time however long it is.
//!
//! Most matches are near the front of a short queue, so new entries go in a plain list. Only when a search walks far
//! are they moved to a hashed index.

use std::collections::VecDeque;

use ringmesh_bootstrap::maps::{Entry, FxHashMap};

/// Stands for any peer or any tag.
pub(crate) const ANY: u32 = u32::MAX;
/// The longest walk that is cheaper than hashing.
const WALK: usize = 32;

/// What a receive and a message are matched by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub context: u64,
    pub peer: u32,
    pub tag: u32,
}

impl Key {
    /// Whether this pattern matches `message`.
    #[inline]
    pub fn admits(self, message: Key) -> bool {
        self.context == message.context
            && (self.peer == message.peer || self.peer == ANY)
            && (self.tag == message.tag || self.tag == ANY)
    }

    /// Whether it belongs to a collective.
    #[inline(always)]
    pub fn is_collective(self) -> bool {
        self.context & 1 == 1
    }

    /// The id of its communicator.
    pub fn communicator(self) -> u64 {
        self.context & !1
    }

    /// This key alone or, with `widen`, every pattern that admits it.
    fn forms(self, widen: bool) -> impl Iterator<Item = Key> {
        let forms = [self, Key { peer: ANY, ..self }, Key { tag: ANY, ..self }, Key { peer: ANY, tag: ANY, ..self }];
        forms.into_iter().take(if widen { 4 } else { 1 })
    }
}

/// With `PATTERNS` it holds patterns and is searched by message; without, the other way round.
///
/// Each entry has an age: a number above 0 that grows from one entry to the next.
pub(crate) struct Queue<T, const PATTERNS: bool> {
    /// Younger than all in `indexed`.
    recent: VecDeque<(Key, T, u64)>,
    indexed: FxHashMap<u64, (Key, T)>,
    /// Lists of `indexed` by age. The front of each is live; further back, some may be gone.
    index: FxHashMap<Key, VecDeque<u64>>,
    youngest: u64,
    removed_since_sweep: usize,
}

impl<T, const PATTERNS: bool> Default for Queue<T, PATTERNS> {
    fn default() -> Self {
        let (indexed, index) = Default::default();
        Self {
            recent: VecDeque::with_capacity(2 * WALK),
            indexed,
            index,
            youngest: u32::MAX.into(),
            removed_since_sweep: 0,
        }
    }
}

impl<T: Copy, const PATTERNS: bool> Queue<T, PATTERNS> {
    /// The age that the next entry will have.
    #[inline(always)]
    pub fn next_age(&self) -> u64 {
        self.youngest + 1
    }

    #[inline(always)]
    pub fn push(&mut self, key: Key, value: T) {
        self.youngest += 1;
        self.recent.push_back((key, value, self.youngest));
    }

    /// Adds an entry that is older than all that were pushed. Among its like, `age` decides; it is above 0 and unused.
    pub fn push_old(&mut self, key: Key, value: T, age: u32) {
        let age = u64::from(age);
        self.indexed.insert(age, (key, value));
        for form in key.forms(!PATTERNS) {
            let list = self.index.entry(form).or_default();
            list.insert(list.partition_point(|&other| other < age), age);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn len(&self) -> usize {
        self.recent.len() + self.indexed.len()
    }

    #[inline(always)]
    fn matches(stored: Key, sought: Key) -> bool {
        if PATTERNS { stored.admits(sought) } else { sought.admits(stored) }
    }

    /// The oldest match; with `take`, it is removed.
    #[inline(always)]
    pub fn find(&mut self, key: Key, take: bool) -> Option<T> {
        match self.recent.front() {
            _ if !self.indexed.is_empty() => self.search(key, take),
            None => None,
            Some(&(stored, value, _)) if Self::matches(stored, key) => {
                if take {
                    self.recent.pop_front();
                }
                Some(value)
            }
            Some(_) => self.search(key, take),
        }
    }

    fn search(&mut self, key: Key, take: bool) -> Option<T> {
        if !self.indexed.is_empty()
            && let Some(value) = self.find_indexed(key, take)
        {
            return Some(value);
        }
        match self.recent.iter().take(WALK).position(|entry| Self::matches(entry.0, key)) {
            Some(place) if take => self.recent.remove(place).map(|entry| entry.1),
            Some(place) => Some(self.recent[place].1),
            None if self.recent.len() <= WALK => None,
            None => {
                self.index_recent();
                self.find_indexed(key, take)
            }
        }
    }

    /// Removes the entry of this age, if it is there.
    pub fn remove(&mut self, age: u64) {
        if self.recent.len() > WALK {
            self.index_recent();
        }
        self.recent.retain(|entry| entry.2 != age);
        self.remove_indexed(age);
    }

    fn index_recent(&mut self) {
        for (key, value, age) in self.recent.drain(..) {
            self.indexed.insert(age, (key, value));
            key.forms(!PATTERNS).for_each(|form| self.index.entry(form).or_default().push_back(age));
        }
    }

    fn find_indexed(&mut self, key: Key, take: bool) -> Option<T> {
        let age = *key.forms(PATTERNS).filter_map(|form| self.index.get(&form)?.front()).min()?;
        if take { self.remove_indexed(age) } else { self.indexed.get(&age).map(|entry| entry.1) }
    }

    fn remove_indexed(&mut self, age: u64) -> Option<T> {
        let (key, value) = self.indexed.remove(&age)?;
        for form in key.forms(!PATTERNS) {
            if let Entry::Occupied(mut list) = self.index.entry(form) {
                while list.get().front().is_some_and(|age| !self.indexed.contains_key(age)) {
                    list.get_mut().pop_front();
                }
                if list.get().is_empty() {
                    list.remove();
                }
            }
        }
        // Behind one old entry that nobody takes, dead ones would pile up.
        self.removed_since_sweep += 1;
        if self.removed_since_sweep > 1024 + 4 * self.indexed.len() {
            self.removed_since_sweep = 0;
            self.index.values_mut().for_each(|list| list.retain(|age| self.indexed.contains_key(age)));
        }
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn compare_with_a_list<const PATTERNS: bool>(script: &[(u8, u64, u32, u32, u8)]) {
        let (mut queue, mut list) = (Queue::<usize, PATTERNS>::default(), Vec::new());
        for (turn, &(verb, context, peer, tag, wild)) in script.iter().enumerate() {
            let message = Key { context, peer, tag };
            let pattern = message.forms(true).nth(wild.into()).unwrap_or(message);
            let (stored, sought) = if PATTERNS { (pattern, message) } else { (message, pattern) };
            if verb < 11 {
                list.push((stored, turn, queue.next_age()));
                queue.push(stored, turn);
            } else if verb == 11 {
                list.iter().filter(|entry| entry.0 == stored).for_each(|entry| queue.remove(entry.2));
                list.retain(|entry| entry.0 != stored);
            } else {
                let take = verb > 12;
                let place =
                    list.iter().position(|&(key, ..)| if PATTERNS { key.admits(sought) } else { sought.admits(key) });
                assert_eq!(
                    queue.find(sought, take),
                    place.map(|place| if take { list.remove(place).1 } else { list[place].1 })
                );
            }
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

        #[test]
        fn finds_the_oldest_match(script in vec((0..22u8, 0..2u64, 0..4u32, 0..12u32, 0..8u8), 0..600)) {
            compare_with_a_list::<true>(&script);
            compare_with_a_list::<false>(&script);
        }
    }
}
