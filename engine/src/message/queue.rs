//! A queue that finds its oldest entry matching a key, in constant time however long it is.
//!
//! Most matches are near the front of a short queue, so new entries go in a plain list. Only when a search walks far
//! are they moved to a hashed index.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

/// Stands for any peer or any tag.
pub(crate) const ANY: u32 = u32::MAX;
/// The longest walk that is cheaper than hashing.
const WALK: usize = 16;

/// What a receive and a message are matched by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

    /// This key alone or, with `widen`, every pattern that admits it.
    fn forms(self, widen: bool) -> impl Iterator<Item = Key> {
        let forms = [self, Key { peer: ANY, ..self }, Key { tag: ANY, ..self }, Key { peer: ANY, tag: ANY, ..self }];
        forms.into_iter().take(if widen { 4 } else { 1 })
    }
}

/// With `PATTERNS` it holds patterns and is searched by message; without, the other way round.
pub(crate) struct Queue<T, const PATTERNS: bool> {
    /// Younger than all in `filed`.
    recent: VecDeque<(Key, T)>,
    filed: FxHashMap<u64, (Key, T)>,
    /// Lists of `filed` by age. The front of each is live; further back, some may be gone.
    index: FxHashMap<Key, VecDeque<u64>>,
    next_age: u64,
    removed_since_sweep: usize,
}

impl<T, const PATTERNS: bool> Default for Queue<T, PATTERNS> {
    fn default() -> Self {
        let (filed, index) = Default::default();
        Self { recent: VecDeque::with_capacity(2 * WALK), filed, index, next_age: 0, removed_since_sweep: 0 }
    }
}

impl<T: Copy, const PATTERNS: bool> Queue<T, PATTERNS> {
    #[inline(always)]
    pub fn push(&mut self, key: Key, value: T) {
        self.recent.push_back((key, value));
    }

    /// The oldest entry of all, if it is quick to find.
    #[inline(always)]
    pub fn oldest(&self) -> Option<(Key, T)> {
        self.recent.front().copied().filter(|_| self.filed.is_empty())
    }

    /// Removes what [`Self::oldest`] has just given.
    #[inline(always)]
    pub fn remove_oldest(&mut self) {
        self.recent.pop_front();
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.filed.is_empty()
    }

    /// The oldest match; with `take`, it is removed.
    #[inline]
    pub fn find(&mut self, key: Key, take: bool) -> Option<T> {
        if !self.filed.is_empty()
            && let Some(value) = self.find_filed(key, take)
        {
            return Some(value);
        }
        let matches = |stored: Key| if PATTERNS { stored.admits(key) } else { key.admits(stored) };
        match self.recent.iter().take(WALK).position(|&(stored, _)| matches(stored)) {
            Some(0) if take => self.recent.pop_front().map(|entry| entry.1),
            Some(place) if take => self.recent.remove(place).map(|entry| entry.1),
            Some(place) => Some(self.recent[place].1),
            None if self.recent.len() <= WALK => None,
            None => {
                self.file_recent();
                self.find_filed(key, take)
            }
        }
    }

    /// Removes the entries that `unwanted` picks. This walks the whole queue.
    pub fn remove_where(&mut self, mut unwanted: impl FnMut(Key, T) -> bool) -> Vec<T> {
        let ages: Vec<u64> =
            self.filed.iter().filter(|(_, entry)| unwanted(entry.0, entry.1)).map(|(&age, _)| age).collect();
        let mut removed: Vec<T> = ages.into_iter().filter_map(|age| self.unfile(age)).collect();
        self.recent.retain(|&(key, value)| {
            let remove = unwanted(key, value);
            removed.extend(remove.then_some(value));
            !remove
        });
        removed
    }

    fn file_recent(&mut self) {
        for (key, value) in self.recent.drain(..) {
            self.next_age += 1;
            self.filed.insert(self.next_age, (key, value));
            key.forms(!PATTERNS).for_each(|form| self.index.entry(form).or_default().push_back(self.next_age));
        }
    }

    fn find_filed(&mut self, key: Key, take: bool) -> Option<T> {
        let age = *key.forms(PATTERNS).filter_map(|form| self.index.get(&form)?.front()).min()?;
        if take { self.unfile(age) } else { self.filed.get(&age).map(|entry| entry.1) }
    }

    fn unfile(&mut self, age: u64) -> Option<T> {
        let (key, value) = self.filed.remove(&age)?;
        for form in key.forms(!PATTERNS) {
            if let Entry::Occupied(mut list) = self.index.entry(form) {
                while list.get().front().is_some_and(|age| !self.filed.contains_key(age)) {
                    list.get_mut().pop_front();
                }
                if list.get().is_empty() {
                    list.remove();
                }
            }
        }
        // Behind one old entry that nobody takes, dead ones would pile up.
        self.removed_since_sweep += 1;
        if self.removed_since_sweep > 1024 + 4 * self.filed.len() {
            self.removed_since_sweep = 0;
            self.index.values_mut().for_each(|list| list.retain(|age| self.filed.contains_key(age)));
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
                queue.push(stored, turn);
                list.push((stored, turn));
            } else if verb == 11 {
                queue.remove_where(|key, _| key == stored);
                list.retain(|entry| entry.0 != stored);
            } else {
                let take = verb > 12;
                let place =
                    list.iter().position(|&(key, _)| if PATTERNS { key.admits(sought) } else { sought.admits(key) });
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
