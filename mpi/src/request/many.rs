//! Calls on an array of requests: all, any or some of them, by waiting, testing or only looking.

use ringmesh_engine::{Call, Request};
use smallvec::SmallVec;

use super::single::report;
use super::{REQUESTS, complete, ended, inspect, plain};
use crate::abi::*;
use crate::environment::lifecycle::{engine, running_engine};
use crate::errors::{Result, natural};

/// The requests of a call, and what is done with one that has ended.
#[derive(Clone, Copy)]
enum Batch {
    Complete(Elements<RequestKind>, Call),
    Report(Elements<RequestKind>),
}

/// The active requests of a batch.
#[derive(Default)]
struct Survey {
    /// The indices of those that have ended.
    ended: SmallVec<[usize; 32]>,
    /// What the others wait for.
    blockers: SmallVec<[Request; 32]>,
}

impl Survey {
    fn is_undecided(&self) -> bool {
        self.ended.is_empty() && !self.blockers.is_empty()
    }
}

impl Batch {
    #[inline]
    fn completing(count: i32, requests: Values<RequestKind>, call: Call) -> Result<Batch> {
        Ok(Batch::Complete(requests.elements(natural(count, ERR_COUNT, "count")?)?, call))
    }

    fn reporting(count: i32, requests: Values<RequestKind>) -> Result<Batch> {
        Ok(Batch::Report(requests.elements(natural(count, ERR_COUNT, "count")?)?))
    }

    #[inline]
    fn handles(self) -> impl ExactSizeIterator<Item = RequestHandle> {
        let (Batch::Complete(requests, _) | Batch::Report(requests)) = self;
        requests.iter()
    }

    #[inline(always)]
    fn finish(self, index: usize, status: StatusOut) -> Result<()> {
        match self {
            Batch::Complete(requests, call) => requests.update(
                index,
                #[inline(always)]
                |request| complete(request, call, status),
            ),
            Batch::Report(requests) => report(requests.get(index), status),
        }
    }

    /// Finishes several. The error fields of the statuses are set only if one fails, as the standard demands.
    /// The first `done` have succeeded already.
    fn finish_each(self, indices: impl Iterator<Item = usize>, done: usize, statuses: StatusOut) -> Result<()> {
        let mut first_failure = None;
        for (position, index) in indices.enumerate().skip(done) {
            match self.finish(index, statuses.at(position)) {
                Ok(()) if first_failure.is_none() => {}
                Ok(()) => statuses.at(position).set_error(SUCCESS),
                Err(error) => {
                    statuses.at(position).set_error(error.code());
                    first_failure.get_or_insert_with(|| {
                        (0..position).for_each(|earlier| statuses.at(earlier).set_error(SUCCESS));
                        error.in_status(index)
                    });
                }
            }
        }
        first_failure.map_or(Ok(()), Err)
    }

    fn finish_all(self, statuses: StatusOut) -> Result<()> {
        let (len, mut done) = (self.handles().len(), 0);
        while let Batch::Complete(requests, call) = self
            && done < len
            && let run @ 1.. = plain::complete_run(requests, done, call, statuses)
        {
            done += run;
        }
        if done == len { Ok(()) } else { self.finish_each(0..len, done, statuses) }
    }

    /// Looks at the requests in order until `enough`.
    #[inline(always)]
    fn survey(self, enough: impl Fn(&Survey) -> bool) -> Result<Survey> {
        let mut survey = Survey::default();
        for (index, handle) in self.handles().enumerate().filter(|&(_, handle)| handle != REQUEST_NULL) {
            let (activity, _) = inspect(handle)?;
            match activity.blocker() {
                Some(request) => survey.blockers.push(request),
                None if activity.is_active() => survey.ended.push(index),
                None => continue,
            }
            if enough(&survey) {
                break;
            }
        }
        Ok(survey)
    }

    /// Gives the engine one turn. True only if some requests are active and none has ended, which is what a program that
    /// polls mostly finds.
    #[inline(always)]
    fn turn_ends_none(self) -> Result<bool> {
        let (engine, mut pending) = (running_engine()?, SmallVec::<[Request; 32]>::new());
        for handle in self.handles().filter(|&handle| handle != REQUEST_NULL) {
            let activity = REQUESTS.read(|slots| match ended::is(handle) {
                true => Ok((Some(Request::COMPLETE), true)),
                false => slots.get(handle).map(|entry| (entry.activity.sole_request(), entry.activity.is_active())),
            });
            match activity? {
                (Some(request), _) => pending.push(request),
                (None, false) => {}
                (None, true) => {
                    pending.clear();
                    break;
                }
            }
        }
        Ok(!engine.test_any(self.call(), &pending) && !pending.is_empty())
    }

    #[inline(always)]
    fn call(self) -> Call {
        if let Batch::Complete(_, call) = self { call } else { Call::named("MPI_Request_get_status") }
    }

    /// A survey for a test. If that is `in_vain`, the engine is told for what, so that it can show a cycle of polls.
    #[inline(always)]
    fn poll(self, enough: impl Fn(&Survey) -> bool, in_vain: impl Fn(&Survey) -> bool) -> Result<Survey> {
        let survey = self.survey(enough)?;
        if in_vain(&survey) {
            engine().polled_in_vain(self.call(), &survey.blockers);
        }
        Ok(survey)
    }

    /// Surveys until one has ended or none is active.
    #[inline(always)]
    fn wait(self, call: Call, enough: impl Fn(&Survey) -> bool + Copy) -> Result<Survey> {
        loop {
            let survey = self.survey(enough)?;
            if !survey.is_undecided() {
                return Ok(survey);
            }
            engine().wait_any(call, &survey.blockers)?;
        }
    }

    fn test_all(self, flag: Out<i32>, statuses: StatusOut) -> Result<()> {
        self.check()?;
        let all_ended = !self.turn_ends_none()? && !one_pending(&self.poll(one_pending, one_pending)?);
        flag.set(all_ended.into());
        if flag.get() != 0 { self.finish_all(statuses) } else { Ok(()) }
    }

    fn test_any(self, index: Out<i32>, flag: Out<i32>, status: StatusOut) -> Result<()> {
        if self.turn_ends_none()? {
            index.set(UNDEFINED);
            flag.set(0);
            return Ok(());
        }
        let survey = self.poll(one_ended, Survey::is_undecided)?;
        flag.set((!survey.is_undecided()).into());
        self.finish_any(&survey, index, status)
    }

    fn test_some(self, count: Out<i32>, indices: ArrayOut<i32>, statuses: StatusOut) -> Result<()> {
        if self.turn_ends_none()? {
            count.set(0);
            return Ok(());
        }
        self.finish_some(&self.poll(never, Survey::is_undecided)?, count, indices, statuses)
    }

    fn finish_any(self, survey: &Survey, index: Out<i32>, status: StatusOut) -> Result<()> {
        index.set(survey.ended.first().map_or(UNDEFINED, |&ended| ended as i32));
        match survey.ended.first() {
            Some(&ended) => return self.finish(ended, status),
            None if survey.blockers.is_empty() => status.fill_empty(),
            None => {}
        }
        Ok(())
    }

    fn finish_some(self, survey: &Survey, count: Out<i32>, indices: ArrayOut<i32>, statuses: StatusOut) -> Result<()> {
        let Survey { ended, blockers } = survey;
        count.set(if ended.is_empty() && blockers.is_empty() { UNDEFINED } else { ended.len() as i32 });
        indices.cells(ended.len())?.iter().zip(ended).for_each(|(cell, &index)| cell.set(index as i32));
        self.finish_each(ended.iter().copied(), 0, statuses)
    }

    /// An invalid handle fails the whole call, before anything is waited for.
    #[inline]
    fn check(self) -> Result<()> {
        let mut handles = self.handles().filter(|&handle| handle != REQUEST_NULL && !ended::is(handle));
        REQUESTS.read(|slots| handles.try_for_each(|handle| slots.get(handle).map(drop)))
    }
}

fn one_ended(survey: &Survey) -> bool {
    !survey.ended.is_empty()
}

fn one_pending(survey: &Survey) -> bool {
    !survey.blockers.is_empty()
}

fn never(_: &Survey) -> bool {
    false
}

type Requests = Values<RequestKind>;

pub fn waitall(count: i32, requests: Requests, statuses: StatusOut, call: Call) -> Result<()> {
    let batch = Batch::completing(count, requests, call)?;
    batch.check()?;
    batch.finish_all(statuses)
}

pub fn testall(count: i32, requests: Requests, flag: Out<i32>, statuses: StatusOut, call: Call) -> Result<()> {
    Batch::completing(count, requests, call)?.test_all(flag, statuses)
}

pub fn request_get_status_all(
    count: i32,
    requests: Values<RequestKind>,
    flag: Out<i32>,
    statuses: StatusOut,
) -> Result<()> {
    Batch::reporting(count, requests)?.test_all(flag, statuses)
}

pub fn waitany(count: i32, requests: Requests, index: Out<i32>, status: StatusOut, call: Call) -> Result<()> {
    let batch = Batch::completing(count, requests, call)?;
    let (Batch::Complete(requests, _) | Batch::Report(requests)) = batch;
    if let Some(ended) = plain::wait_for_any(requests, call)? {
        index.set(ended as i32);
        return batch.finish(ended, status);
    }
    batch.finish_any(&batch.wait(call, one_ended)?, index, status)
}

pub fn testany(
    count: i32,
    requests: Requests,
    index: Out<i32>,
    flag: Out<i32>,
    status: StatusOut,
    call: Call,
) -> Result<()> {
    Batch::completing(count, requests, call)?.test_any(index, flag, status)
}

pub fn request_get_status_any(
    count: i32,
    requests: Values<RequestKind>,
    index: Out<i32>,
    flag: Out<i32>,
    status: StatusOut,
) -> Result<()> {
    Batch::reporting(count, requests)?.test_any(index, flag, status)
}

pub fn waitsome(
    count: i32,
    requests: Requests,
    ended: Out<i32>,
    indices: ArrayOut<i32>,
    statuses: StatusOut,
    call: Call,
) -> Result<()> {
    let batch = Batch::completing(count, requests, call)?;
    batch.finish_some(&batch.wait(call, never)?, ended, indices, statuses)
}

pub fn testsome(
    count: i32,
    requests: Requests,
    ended: Out<i32>,
    indices: ArrayOut<i32>,
    statuses: StatusOut,
    call: Call,
) -> Result<()> {
    Batch::completing(count, requests, call)?.test_some(ended, indices, statuses)
}

pub fn request_get_status_some(
    count: i32,
    requests: Values<RequestKind>,
    ended: Out<i32>,
    indices: ArrayOut<i32>,
    statuses: StatusOut,
) -> Result<()> {
    Batch::reporting(count, requests)?.test_some(ended, indices, statuses)
}
