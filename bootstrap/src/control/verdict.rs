//! Why a job failed.

use serde::{Deserialize, Serialize};

/// The kind of a failure. Code decides by this, never by a verdict's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// Ranks disagree on a collective.
    Mismatch,
    /// Some ranks can provably never go on.
    Deadlock,
    /// A wait outlasted the limit that the user set.
    Timeout,
    /// A rank exited with a non-zero status, or was killed.
    RankFailed,
    /// A rank that others need ended without joining the job, or without finalizing.
    RankLeft,
    /// A host fell silent, or two live ranks cannot reach each other.
    Unreachable,
    /// A rank aborted the job.
    Aborted,
    /// The operating system refused the coordinator something.
    System,
}

/// A failure of the job, with the text for the user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Verdict {
    /// Its kind.
    pub cause: Cause,
    /// Names the ranks and calls. It has no prefix and no last newline.
    pub message: String,
}

impl Verdict {
    /// A verdict from its parts.
    pub fn new(cause: Cause, message: impl Into<String>) -> Verdict {
        Verdict { cause, message: message.into() }
    }
}
