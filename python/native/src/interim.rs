use ringmesh_engine::*;
use std::time::{Duration, Instant};
pub const TIMED_OUT: ErrorKind = ErrorKind::Stuck;
pub trait Interim {
    fn wait_any_until(&self, call: Call, requests: &[Request], until: Option<Instant>) -> Result<Option<usize>>;
    fn describe_wait(&self, call: Call, requests: &[Request]) -> String;
    fn start_external(&self) -> Request;
    fn finish_external(&self, request: Request, outcome: Result<Status>);
}
impl Interim for Engine {
    fn wait_any_until(&self, _: Call, requests: &[Request], until: Option<Instant>) -> Result<Option<usize>> {
        let began = Instant::now();
        while !self.test_any(requests) {
            let now = Instant::now();
            if now >= until.unwrap() {
                return Ok(None);
            }
            if now - began > Duration::from_millis(5) {
                std::thread::sleep(Duration::from_micros(200))
            } else if now - began > Duration::from_micros(20) {
                std::thread::yield_now()
            }
        }
        Ok(requests.iter().position(|&r| self.is_done(r)))
    }
    fn describe_wait(&self, call: Call, _: &[Request]) -> String {
        format!("in {}", call.name)
    }
    fn start_external(&self) -> Request {
        let c = self.comm_of(&[self.rank()], 7);
        let r = c.start_receive(Call::named("x"), &Buffer::EMPTY, Some(0), Some(0)).unwrap_or(Request::COMPLETE);
        std::mem::forget(c);
        r
    }
    fn finish_external(&self, request: Request, _: Result<Status>) {
        self.cancel(request)
    }
}
