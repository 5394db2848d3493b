//! The key that tells a job's own processes from strangers.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A job's 128-bit key. `Debug` hides it; `Serialize` cannot.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret(pub(crate) [u8; 16]);

impl Secret {
    /// Equal for all worlds of the job that has this secret, and for no other. It does not give the secret away.
    pub fn job(&self) -> u64 {
        let hash = self.hasher().update(b"job").finalize();
        u64::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index]))
    }

    /// A fresh secret from the kernel's generator.
    pub fn random() -> Secret {
        Secret(random_bytes())
    }

    /// The secret of all processes that know the same `words`.
    pub(crate) fn agreed(words: &[&str]) -> Secret {
        let mut hasher = blake3::Hasher::new_derive_key("ringmesh agreed secret");
        for word in words {
            hasher.update(word.as_bytes()).update(&[0]);
        }
        Secret::from_hasher(&hasher)
    }

    /// A secret that only those know who know both this one and `salt`.
    pub(crate) fn salted(&self, salt: &[u8; 16]) -> Secret {
        Secret::from_hasher(self.hasher().update(b"salt").update(salt))
    }

    pub(crate) fn hasher(&self) -> blake3::Hasher {
        let mut key = [0; 32];
        key[..16].copy_from_slice(&self.0);
        blake3::Hasher::new_keyed(&key)
    }

    fn from_hasher(hasher: &blake3::Hasher) -> Secret {
        let mut bytes = [0; 16];
        hasher.finalize_xof().fill(&mut bytes);
        Secret(bytes)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    // Carrying on with a guessable key would be worse than stopping.
    getrandom::fill(&mut bytes).expect("the kernel gives neither getrandom nor /dev/urandom");
    bytes
}
