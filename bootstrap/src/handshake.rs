//! Mutual proof of the job's secret and of both identities, free of I/O.
//!
//! ```text
//! dialer   -> greeting            greeting = "RMSH", version (3), 0, sender (4), receiver (4), nonce (16)
//! acceptor -> greeting, proof     proof    = keyed BLAKE3 of the prover's role and both greetings
//! dialer   -> proof
//! ```
//!
//! When [`Handshake::feed`] fails there may be output left. Sending it lets the other end name our version.

use crate::secret::random_bytes;
use crate::{Error, Result, Secret, version};

const MAGIC: &[u8; 4] = b"RMSH";
const GREETING: usize = 32;
const PROOF: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    AwaitGreeting,
    AwaitAnswer,
    AwaitProof,
    Proven,
    Failed,
}

#[derive(Clone, Copy)]
enum Role {
    Dialer,
    Acceptor,
}

/// One end of a connection that has yet to be proven.
#[derive(Debug)]
pub struct Handshake {
    secret: Secret,
    me: u32,
    peer: u32,
    stage: Stage,
    /// The dialer's greeting, then the acceptor's.
    greetings: Vec<u8>,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl Handshake {
    /// The end that connected, and expects to find `peer`.
    pub fn dial(secret: &Secret, me: u32, peer: u32) -> Self {
        let mut handshake = Handshake { peer, stage: Stage::AwaitAnswer, ..Handshake::accept(secret, me) };
        handshake.greet();
        handshake
    }

    /// The end that accepted, and learns who calls.
    pub fn accept(secret: &Secret, me: u32) -> Self {
        let (greetings, input, output) = Default::default();
        Handshake { secret: secret.clone(), me, peer: 0, stage: Stage::AwaitGreeting, greetings, input, output }
    }

    /// The bytes to send now.
    pub fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.output)
    }

    /// How many bytes the next message still lacks; 0 once the handshake is over.
    pub fn wants(&self) -> usize {
        match self.stage {
            Stage::AwaitGreeting => GREETING - self.input.len(),
            Stage::AwaitAnswer => GREETING + PROOF - self.input.len(),
            Stage::AwaitProof => PROOF - self.input.len(),
            Stage::Proven | Stage::Failed => 0,
        }
    }

    /// Takes received bytes, in any split. Bytes beyond the handshake's end are an error, and an error is final.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<()> {
        self.consume(bytes).inspect_err(|_| self.stage = Stage::Failed)
    }

    /// The other end's identity, once it is proven.
    pub fn peer(&self) -> Option<u32> {
        (self.stage == Stage::Proven).then_some(self.peer)
    }

    fn consume(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let wanted = self.wants();
            if wanted == 0 {
                return Err(Error::system("bytes arrived after the end of the handshake"));
            }
            let (now, later) = bytes.split_at(wanted.min(bytes.len()));
            self.input.extend_from_slice(now);
            bytes = later;
            if self.stage != Stage::AwaitProof && self.input.iter().zip(MAGIC).any(|(got, magic)| got != magic) {
                return Err(Error::system("the other end is not ringmesh"));
            }
            if now.len() == wanted {
                let message = std::mem::take(&mut self.input);
                self.advance(&message)?;
            }
        }
        Ok(())
    }

    fn advance(&mut self, message: &[u8]) -> Result<()> {
        match self.stage {
            Stage::AwaitGreeting => {
                self.greetings.extend_from_slice(message);
                self.peer = word(message, 8);
                self.greet();
                if let Err(error) = self.check_greeting(message) {
                    self.output.extend_from_slice(&[0; PROOF]);
                    return Err(error);
                }
                self.prove(Role::Acceptor);
                self.stage = Stage::AwaitProof;
            }
            Stage::AwaitAnswer => {
                let (greeting, proof) = message.split_at(GREETING);
                self.greetings.extend_from_slice(greeting);
                self.check_greeting(greeting)?;
                self.check_proof(Role::Acceptor, proof)?;
                self.prove(Role::Dialer);
                self.stage = Stage::Proven;
            }
            Stage::AwaitProof => {
                self.check_proof(Role::Dialer, message)?;
                self.stage = Stage::Proven;
            }
            Stage::Proven | Stage::Failed => {}
        }
        Ok(())
    }

    fn greet(&mut self) {
        let (me, peer) = (self.me.to_le_bytes(), self.peer.to_le_bytes());
        let greeting = [&MAGIC[..], &version::packed(), &[0], &me, &peer, &random_bytes::<16>()].concat();
        self.greetings.extend_from_slice(&greeting);
        self.output.extend_from_slice(&greeting);
    }

    fn check_greeting(&self, greeting: &[u8]) -> Result<()> {
        version::check_packed([greeting[4], greeting[5], greeting[6]])?;
        if (word(greeting, 8), word(greeting, 12)) != (self.peer, self.me) {
            return Err(Error::system("the connection reached another ringmesh process than the one meant"));
        }
        Ok(())
    }

    fn proof(&self, role: Role) -> blake3::Hash {
        self.secret.hasher().update(&[role as u8]).update(&self.greetings).finalize()
    }

    fn prove(&mut self, role: Role) {
        let proof = self.proof(role);
        self.output.extend_from_slice(proof.as_bytes());
    }

    fn check_proof(&self, role: Role, proof: &[u8]) -> Result<()> {
        // `Hash` compares in constant time.
        if self.proof(role) == *proof {
            Ok(())
        } else {
            Err(Error::system("the other end does not know this job's secret"))
        }
    }
}

fn word(greeting: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|i| greeting[at + i]))
}
