//! A message is its length, as four little-endian bytes, and that much JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// The most bytes in one message: enough for the cards of 100,000 ranks.
pub const LONGEST_MESSAGE: usize = 64 << 20;

const PREFIX: usize = 4;

/// The bytes to send for `message`.
///
/// # Panics
/// If JSON cannot express the message's type. That holds for none of this crate's.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = vec![0; PREFIX];
    serde_json::to_writer(&mut bytes, message).expect("a control message is plain data");
    let length = u32::try_from(bytes.len() - PREFIX).unwrap_or(u32::MAX);
    bytes[..PREFIX].copy_from_slice(&length.to_le_bytes());
    bytes
}

/// The message that [`encode`] made these bytes of.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let mut decoder = Decoder::default();
    decoder.push(bytes);
    decoder.pop()?.ok_or_else(|| Error::system("a control message is cut short"))
}

/// Cuts a byte stream into messages. It holds only bytes that have arrived, whatever length is announced.
#[derive(Debug, Default)]
pub struct Decoder {
    bytes: Vec<u8>,
    consumed: usize,
}

impl Decoder {
    /// Adds received bytes, in any split.
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.consumed));
        self.bytes.extend_from_slice(bytes);
    }

    /// How many bytes the next message's length, or else its body, still lacks.
    pub fn wants(&self) -> usize {
        let held = self.bytes.len() - self.consumed;
        self.announced().unwrap_or(0).saturating_add(PREFIX).saturating_sub(held)
    }

    /// The next whole message. After an error the stream is of no more use.
    pub fn pop<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let Some(length) = self.announced() else { return Ok(None) };
        if length > LONGEST_MESSAGE {
            return Err(Error::system(format!("a control message of {length} bytes exceeds {LONGEST_MESSAGE}")));
        }
        let Some(body) = self.bytes[self.consumed + PREFIX..].get(..length) else { return Ok(None) };
        // The parser's own words could quote the message, and with it the secret.
        let message = serde_json::from_slice(body)
            .map_err(|error| Error::system(format!("a control message is malformed at byte {}", error.column())))?;
        self.consumed += PREFIX + length;
        if self.consumed == self.bytes.len() {
            *self = Decoder::default();
        }
        Ok(Some(message))
    }

    fn announced(&self) -> Option<usize> {
        self.bytes[self.consumed..].first_chunk().map(|prefix| u32::from_le_bytes(*prefix) as usize)
    }
}
