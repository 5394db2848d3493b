//! The patterns of file names and of labels.

use std::time::Duration;

use crate::link::{NodeId, Stream};
use crate::system::local_time;

/// Where a rank runs.
pub(super) struct Origin {
    pub host: String,
    pub node: NodeId,
}

impl Origin {
    /// `%r` is the rank and `%h` its host. Hydra also has `%p` for the host's number and `%g` for the world's.
    pub(super) fn file_name(&self, pattern: &str, rank: u32) -> String {
        expand(pattern, |letter| self.field(letter, rank))
    }

    /// The same, with `%t` for the seconds since the start, `%d` for the date, `%s` for the stream and `%%` for `%`.
    pub(super) fn label(&self, pattern: &str, rank: u32, stream: Stream, elapsed: Duration) -> String {
        expand(pattern, |letter| match letter {
            't' => Some(elapsed.as_secs().to_string()),
            'd' => Some(local_time()),
            's' => Some(["stdout", "stderr"][stream as usize].to_owned()),
            '%' => Some("%".to_owned()),
            _ => self.field(letter, rank),
        })
    }

    fn field(&self, letter: char, rank: u32) -> Option<String> {
        match letter {
            'r' => Some(rank.to_string()),
            'h' => Some(self.host.clone()),
            'p' => Some(self.node.to_string()),
            'g' => Some("0".to_owned()),
            _ => None,
        }
    }
}

fn expand(pattern: &str, field: impl Fn(char) -> Option<String>) -> String {
    let (mut text, mut letters) = (String::new(), pattern.chars().peekable());
    while let Some(letter) = letters.next() {
        match letters.peek().filter(|_| letter == '%').and_then(|&next| field(next)) {
            Some(value) => text.extend(letters.next().map(|_| value)),
            None => text.push(letter),
        }
    }
    text
}
