//! Testing, waiting for and giving up requests.

use std::task::{Poll, Waker};
use std::time::Instant;

use super::Engine;
use crate::message::{Key, Transfer};
use crate::progress::{Awaited, Polled, State};
use crate::request::Owner;
use crate::{Call, Error, ErrorKind, Request, Result, Status};

impl Engine {
    /// Moves whatever can move without waiting.
    pub fn progress(&self) {
        self.shared.enter_quietly().poll();
    }

    /// Sends what nonblocking calls have held back in case more would follow.
    pub fn flush(&self) {
        self.shared.enter_quietly().messages.flush();
    }

    /// Like [`Engine::progress`], and then whether any of these operations has ended.
    #[inline]
    pub fn test_any(&self, call: Call, requests: &[Request]) -> bool {
        let mut state = self.shared.enter_quietly();
        state.poll();
        let has_ended = requests.iter().any(|&request| state.messages.requests.is_ready(request));
        if !has_ended {
            state.polled_in_vain(call, Polled::Requests(requests));
        }
        has_ended
    }

    /// For a caller that has polled by other means, and found that these operations have not ended.
    pub fn polled_in_vain(&self, call: Call, requests: &[Request]) {
        self.shared.enter_quietly().polled_in_vain(call, Polled::Requests(requests));
    }

    /// Has the progress thread take over now, for a caller that is about to block elsewhere.
    pub fn hand_over(&self) {
        self.shared.enter_quietly().hand_over();
    }

    /// Whether an operation has ended. This moves nothing.
    #[inline]
    pub fn is_done(&self, request: Request) -> bool {
        request == Request::COMPLETE || self.shared.enter_quietly().messages.requests.is_ready(request)
    }

    /// The outcome of an operation that has ended, which stays. This moves nothing.
    pub fn peek(&self, request: Request) -> Option<Result<Status>> {
        self.shared.enter_quietly().messages.requests.outcome(request, false)
    }

    /// Moves what can move; then, if the operation has ended, frees it and returns its outcome.
    pub fn test(&self, request: Request) -> Option<Result<Status>> {
        let mut state = self.shared.enter_quietly();
        if state.messages.requests.is_ready(request) {
            state.messages.flush()
        } else {
            state.poll()
        }
        let outcome = state.messages.requests.outcome(request, true);
        if outcome.is_none() {
            state.polled_in_vain(Call::named("test"), Polled::Requests(&[request]));
        }
        outcome
    }

    /// [`Engine::test`] for a future. While the operation is pending the engine goes on by itself, and wakes the latest
    /// `waker` when it should be polled again.
    pub fn poll(&self, call: Call, request: Request, waker: &Waker) -> Poll<Result<Status>> {
        if let Some(outcome) = self.test(request) {
            return Poll::Ready(outcome.map_err(|error| error.in_call(call, self.rank())));
        }
        let waker = waker.clone();
        self.shared.enter_quietly().messages.requests.set_waker(request, waker);
        Poll::Pending
    }

    /// Waits for an operation and frees it.
    #[inline]
    pub fn wait(&self, call: Call, request: Request) -> Result<Status> {
        self.shared.enter(call).wait(call, request)
    }

    /// Waits for operations in turn, shows `accept` the index and the status of each, and frees it. It stops at one
    /// that has failed or is not accepted, and returns how many came before. `accept` must not call the engine.
    #[inline]
    pub fn wait_each(&self, call: Call, requests: &[Request], mut accept: impl FnMut(usize, &Status) -> bool) -> usize {
        let mut state = self.shared.enter(call);
        state.messages.flush();
        for (index, &request) in requests.iter().enumerate() {
            if !state.messages.requests.is_ready(request) {
                state.wait_until_ready(call, request);
            }
            if !state.messages.requests.free_if(request, |status| accept(index, status)) {
                return index;
            }
        }
        requests.len()
    }

    /// Waits until one of the operations has ended, and returns its index. None is freed.
    pub fn wait_any(&self, call: Call, requests: &[Request]) -> Result<usize> {
        self.wait_any_until(call, requests, None).map(Option::unwrap_or_default)
    }

    /// The same, but `None` at the deadline. The operations then go on.
    pub fn wait_any_until(&self, call: Call, requests: &[Request], deadline: Option<Instant>) -> Result<Option<usize>> {
        if requests.is_empty() {
            return Err(
                Error::new(ErrorKind::InvalidArgument, "there is no request to wait for").in_call(call, self.rank())
            );
        }
        let mut state = self.shared.enter(call);
        state.messages.flush();
        let first_ready =
            |state: &State| requests.iter().position(|&request| state.messages.requests.is_ready(request));
        let (mut found, mut finished) = (first_ready(&state), state.messages.requests.finished);
        if found.is_none() {
            state.wait_until(call, Awaited::Requests(requests), deadline, |state| {
                if std::mem::replace(&mut finished, state.messages.requests.finished) != finished {
                    found = first_ready(state);
                }
                found.is_some()
            });
        }
        if found.is_none() {
            state.waited_in_vain(call, requests);
        }
        Ok(found)
    }

    /// A wait for any of these operations in words, such as "in recv (receive, tag 4), waiting for rank 1".
    pub fn describe_wait(&self, call: Call, requests: &[Request]) -> String {
        self.shared.enter_quietly().describe_wait(call, requests)
    }

    /// Cancels a receive, a probe or a send that has not matched yet. It must still be waited for; its status tells.
    pub fn cancel(&self, request: Request) {
        self.shared.enter_quietly().messages.cancel(request);
    }

    /// Lets an operation go on by itself, and frees it when it ends.
    pub fn detach(&self, request: Request) {
        self.shared.enter_quietly().messages.requests.detach(request);
    }

    /// A request for work that a face does itself. It ends only by [`Engine::finish_external`], and a wait for it is
    /// never taken for a deadlock.
    pub fn start_external(&self) -> Request {
        self.shared.enter_quietly().messages.begin(Key::default(), Owner::Caller, || Transfer::None)
    }

    /// Ends a request of [`Engine::start_external`]. Any other is left alone.
    pub fn finish_external(&self, request: Request, outcome: Result<Status>) {
        let mut state = self.shared.enter_quietly();
        let entry = state.messages.requests.get_mut(request);
        if let Some(entry) = entry.filter(|entry| !entry.body.is_transfer() && !entry.body.key.is_collective()) {
            entry.status = *outcome.as_ref().unwrap_or(&Status::default());
            state.messages.finish(request, outcome.err());
        }
    }
}
