//! Published names. A job's launcher keeps them for its ranks, and a file in the user's home for other jobs.

use std::path::PathBuf;

use ringmesh_bootstrap::dynamic::{Answer, Ask, NameFile};

use super::{lock, unexpected_answer};
use crate::{Call, Engine, Error, ErrorKind, Result};

/// What the name stood for in this job before the request.
fn ask(engine: &Engine, call: Call, request: Ask) -> Result<Option<String>> {
    match engine.launched().then(|| engine.ask_launcher(call, request)).transpose()? {
        None => Ok(None),
        Some(Answer::Port(port)) => Ok(port),
        Some(_) => Err(unexpected_answer()),
    }
}

fn home() -> Result<PathBuf> {
    std::env::home_dir().ok_or_else(|| Error::new(ErrorKind::System, "this user has no home directory"))
}

/// Has `service` stand for `port`. Other jobs find it for as long as this rank is in its own.
pub fn publish(engine: &Engine, call: Call, service: &str, port: &str) -> Result<()> {
    if ask(engine, call, Ask::Publish { service: service.into(), port: port.into() })?.is_some() {
        return Err(Error::new(ErrorKind::InvalidUsage, format!("{service:?} is published already")));
    }
    match home().and_then(|home| Ok(NameFile::publish(&home, service, port)?)) {
        Ok(file) => lock(engine.holdings()).names.push((service.into(), file)),
        Err(error) if engine.launched() => {
            engine.warn("publish", &format!("{}: only this job will find this name: {error}", call.name));
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Withdraws `service`, if it stands for `port`.
pub fn unpublish(engine: &Engine, call: Call, service: &str, port: &str) -> Result<()> {
    let in_job = ask(engine, call, Ask::Unpublish { service: service.into(), port: port.into() })?;
    let in_file = home().is_ok_and(|home| NameFile::withdraw(&home, service, port));
    if !in_file && in_job.as_deref() != Some(port) {
        return Err(Error::new(ErrorKind::InvalidArgument, format!("{service:?} is not published for that port")));
    }
    lock(engine.holdings()).names.retain(|(name, _)| name != service);
    Ok(())
}

/// What `service` stands for in this job, or else in another of this user's.
pub fn look_up(engine: &Engine, call: Call, service: &str) -> Result<String> {
    let in_job = ask(engine, call, Ask::LookUp { service: service.into() })?;
    let found = in_job.or_else(|| NameFile::look_up(&home().ok()?, service));
    found.ok_or_else(|| Error::new(ErrorKind::InvalidArgument, format!("{service:?} is not published")))
}
