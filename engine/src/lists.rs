//! Blocking collectives on lists whose lengths only their senders know. Each sends the lengths, then the elements.

use std::alloc::{Layout, alloc_zeroed};

use ringmesh_datatypes::{Receivable, Sink, Source};

use crate::caller::Caller;
use crate::exchange::Side;
use crate::region::{readable, writable};
use crate::{Buffer, Collective, Error, ErrorKind, Pattern, Result, type_check};

/// What announces a list: its length, and the type tag of its elements.
type Header = [usize; 2];

fn header<T: Receivable>(list: &[T]) -> Header {
    [list.len(), type_check::tag_of_type(T::datatype()) as usize]
}

/// `len` zeros, for a message from `source`. It is an error if they take more than `size_limit` bytes.
///
/// A long list is not written to, so a length that a peer only claims takes no memory.
pub fn zeroed<T: Receivable>(len: usize, source: u32, size_limit: usize) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    if bytes > size_limit {
        let text = format!("the message from rank {source} has {bytes} bytes, but the size limit is {size_limit}");
        return Err(Error::new(ErrorKind::Truncated, text));
    } else if bytes == 0 {
        // SAFETY: such a list needs no memory, and any bytes make a `T`.
        return Ok(unsafe { Vec::from_raw_parts(std::ptr::dangling_mut(), len, len) });
    }
    // SAFETY: the layout is not empty.
    let memory = Layout::array::<T>(len).map_or(std::ptr::null_mut(), |layout| unsafe { alloc_zeroed(layout) });
    if memory.is_null() {
        let text = format!("there is no memory for a message of {bytes} bytes from rank {source}");
        return Err(Error::new(ErrorKind::System, text));
    }
    // SAFETY: the global allocator has made room for `len` values, and any bytes make a `T`.
    Ok(unsafe { Vec::from_raw_parts(memory.cast(), len, len) })
}

impl Caller<'_> {
    /// Every rank's value.
    pub fn allgather<T: Receivable>(&self, value: T) -> Result<Vec<T>> {
        let mut all = vec![value; self.comm.size() as usize];
        self.run_on(&mut all, |output| Collective::Allgather { input: None, output })?;
        Ok(all)
    }

    /// Replaces `list` by the root's.
    pub fn broadcast_list<T: Receivable>(&self, list: &mut Vec<T>, root: u32) -> Result<()> {
        let mut announced = header(list);
        self.run_on(&mut announced, |buffer| Collective::Broadcast { buffer, root })?;
        if self.comm.rank() != root {
            *list = self.allocate(&[(root, announced)])?.remove(0);
        }
        self.run_on(list, |buffer| Collective::Broadcast { buffer, root })
    }

    /// Every rank's list at the root, and `None` elsewhere.
    pub fn gather_lists<T: Receivable>(&self, list: &[T], root: u32) -> Result<Option<Vec<Vec<T>>>> {
        let (is_root, own) = (self.comm.rank() == root, header(list));
        let mut headers = vec![Header::default(); if is_root { self.comm.size() as usize } else { 0 }];
        self.run_with(&own, &mut headers, |input, output| Collective::Gather { input: Some(input), output, root })?;
        let pattern = Pattern::Gather(root, 0..self.comm.size());
        let lists = self.transfer(&[(root, list)], &Vec::from_iter((0..).zip(headers)), Some(pattern))?;
        Ok(is_root.then_some(lists))
    }

    /// This rank's list among the root's `lists`, of which there is one for each rank.
    pub fn scatter_lists<T: Receivable>(&self, lists: &[impl AsRef<[T]>], root: u32) -> Result<Vec<T>> {
        let sends = if self.comm.rank() == root { self.one_per_rank(lists)? } else { Vec::new() };
        let (headers, mut own) = (Vec::from_iter(sends.iter().map(|(_, list)| header(list))), Header::default());
        self.run_with(&headers, &mut own, |input, output| Collective::Scatter { input, output: Some(output), root })?;
        Ok(self.transfer(&sends, &[(root, own)], Some(Pattern::Scatter(root, 0..self.comm.size())))?.remove(0))
    }

    /// Every rank's list.
    pub fn allgather_lists<T: Receivable>(&self, list: &[T]) -> Result<Vec<Vec<T>>> {
        let (ranks, headers) = (Side::all(self.comm), self.allgather(header(list))?);
        let mut lists = self.allocate(&Vec::from_iter(ranks.ranks().zip(headers)))?;
        // SAFETY: the collective ends within this function, and stores only into `lists`.
        let (input, blocks) = unsafe { (readable(list)?, lists.iter_mut().map(|list| writable(list))) };
        let blocks = blocks.collect::<Result<Vec<_>>>()?;
        self.run(&Collective::allgather_varying(self.comm, ranks, Some(input), ranks.assign(blocks)))?;
        Ok(lists)
    }

    /// Sends each rank its list, and returns the list from each.
    pub fn alltoall_lists<T: Receivable>(&self, lists: &[impl AsRef<[T]>]) -> Result<Vec<Vec<T>>> {
        let sends = self.one_per_rank(lists)?;
        let mut headers = Vec::from_iter(sends.iter().map(|(_, list)| header(list)));
        self.run_on(&mut headers, |output| Collective::AllToAll { input: None, output })?;
        self.transfer(&sends, &Vec::from_iter((0..).zip(headers)), Some(Pattern::AllToAll))
    }

    /// Any pattern: sends each list to its rank, and returns a list from each of `sources`.
    pub fn exchange_lists<T: Receivable>(&self, sends: &[(u32, &[T])], sources: &[u32]) -> Result<Vec<Vec<T>>> {
        let headers = Vec::from_iter(sends.iter().map(|(_, list)| [header(list)]));
        let announcements = Vec::from_iter(sends.iter().zip(&headers).map(|((to, _), own)| (*to, own.as_slice())));
        let unlimited = Self { size_limit: usize::MAX, ..*self };
        let one_header = header(&[Header::default()]);
        let expected = Vec::from_iter(sources.iter().map(|&from| (from, one_header)));
        let headers = unlimited.transfer(&announcements, &expected, None)?;
        self.transfer(sends, &Vec::from_iter(sources.iter().copied().zip(headers.concat())), None)
    }

    /// Combines the ranks' values in rank order, along a binomial tree. The result is at the root.
    ///
    /// Values travel as the bytes of `encode`. `decode` is told which rank they came from.
    pub fn fold<V>(
        &self,
        mut value: V,
        root: u32,
        encode: impl Fn(&V) -> Result<Vec<u8>>,
        decode: impl Fn(Vec<u8>, u32) -> Result<V>,
        mut combine: impl FnMut(V, V) -> V,
    ) -> Result<Option<V>> {
        let (rank, size) = (self.comm.rank(), self.comm.size());
        let step = |value: &V, to: Option<u32>, from: Option<u32>| {
            let bytes = to.map(|_| encode(value)).transpose().map_err(|error| self.give_up(error))?;
            let received = self.exchange_lists(to.zip(bytes.as_deref()).as_slice(), from.as_slice())?.pop();
            received.zip(from).map(|(bytes, from)| decode(bytes, from)).transpose().map_err(|error| self.give_up(error))
        };
        for distance in (0..u32::BITS).map(|level| 1 << level).take_while(|&distance| distance < size) {
            let (is_active, sends) = (rank.is_multiple_of(distance), rank & distance != 0);
            let to = (is_active && sends).then(|| rank - distance);
            let from = (is_active && !sends && distance < size - rank).then(|| rank + distance);
            if let Some(right) = step(&value, to, from)? {
                value = combine(value, right);
            }
        }
        match root {
            0 => Ok((rank == 0).then_some(value)),
            _ => step(&value, (rank == 0).then_some(root), (rank == root).then_some(0)),
        }
    }

    fn one_per_rank<'a, T>(&self, lists: &'a [impl AsRef<[T]>]) -> Result<Vec<(u32, &'a [T])>> {
        if lists.len() != self.comm.size() as usize {
            let text = format!("there are {} parts for {} ranks", lists.len(), self.comm.size());
            return Err(self.blame(Error::new(ErrorKind::InvalidArgument, text)));
        }
        Ok((0..).zip(lists.iter().map(AsRef::as_ref)).collect())
    }

    fn allocate<T: Receivable>(&self, expected: &[(u32, Header)]) -> Result<Vec<Vec<T>>> {
        let [_, own_type] = header::<T>(&[]);
        let room = |&(source, [len, their_type]): &(u32, Header)| match their_type == own_type {
            true => zeroed(len, source, self.size_limit),
            false => Err(type_check::mismatch(self.comm, source, their_type as u32, own_type as u32)),
        };
        expected.iter().map(room).collect::<Result<_>>().map_err(|error| self.give_up(error))
    }

    /// `expected` has the source and the header of each list to receive.
    fn transfer<T: Receivable>(
        &self,
        sends: &[(u32, &[T])],
        expected: &[(u32, Header)],
        pattern: Option<Pattern>,
    ) -> Result<Vec<Vec<T>>> {
        let mut lists = self.allocate(expected)?;
        // SAFETY: the collective ends within this function, and stores only into `lists`.
        let (sends, receives) = unsafe {
            let sends = sends.iter().map(|&(to, list)| Ok((to, readable(list)?)));
            let receives = expected.iter().zip(&mut lists).map(|(&(from, _), list)| Ok((from, writable(list)?)));
            (sends.collect::<Result<_>>()?, receives.collect::<Result<_>>()?)
        };
        let exchange = Collective::exchange(sends, receives);
        self.run(&match pattern {
            Some(pattern) => exchange.following(pattern, self.comm.size()),
            None => exchange,
        })?;
        Ok(lists)
    }

    pub(crate) fn run_on(&self, data: &mut impl Sink, collective: impl FnOnce(Buffer) -> Collective) -> Result<()> {
        // SAFETY: the collective ends within this statement.
        self.run(&collective(unsafe { writable(data) }?))
    }

    fn run_with(
        &self,
        input: &impl Source,
        output: &mut impl Sink,
        collective: impl FnOnce(Buffer, Buffer) -> Collective,
    ) -> Result<()> {
        // SAFETY: the collective ends within this statement, and every caller uses the first buffer as an input.
        self.run(&unsafe { collective(readable(input)?, writable(output)?) })
    }
}
