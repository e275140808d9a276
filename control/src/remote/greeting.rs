//! The first line that each end of a link says. Whatever a login prints before it is passed over.

use std::io;

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::version::Range;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

const MARK: &[u8] = b"ptykeep-link ";
const PROTOCOL: Range = Range { min: 1, max: 1 };
const MOST_NOISE: u64 = 1 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Greeting {
    protocol: Range,
    version: String,
    /// From the near end: the installation, if not the account's own.
    #[serde(default)]
    pub dir: Option<Bytes>,
    /// Sockets of SSH agents: the far end gives this login's, and the near end those of the logins that it replaces.
    #[serde(default)]
    pub agents: Vec<Bytes>,
}

impl Greeting {
    pub fn new(dir: Option<Bytes>, agents: Vec<Bytes>) -> Greeting {
        Greeting { protocol: PROTOCOL, version: crate::version().to_owned(), dir, agents }
    }

    pub fn line(&self) -> Vec<u8> {
        [b"\n", MARK, &serde_json::to_vec(self).expect("a greeting is plain data"), b"\n"].concat()
    }

    /// Gives nothing at the end of the input.
    pub async fn read(input: impl AsyncBufRead + Unpin) -> io::Result<Option<Greeting>> {
        let (mut input, mut line) = (input.take(MOST_NOISE), Vec::new());
        while input.read_until(b'\n', &mut line).await? > 0 {
            if let Some(json) = line.strip_prefix(MARK) {
                return Ok(Some(serde_json::from_slice(json)?));
            }
            line.clear();
        }
        Ok(None)
    }

    /// Why this end cannot talk to the one that said it.
    pub fn mismatch(&self) -> Option<String> {
        let (theirs, ours) = (&self.version, crate::version());
        self.protocol.agree(PROTOCOL).is_none().then(|| {
            format!(
                "its ptykeep {theirs} speaks link protocol {}, and this one, {ours}, speaks {PROTOCOL}: update the older one",
                self.protocol
            )
        })
    }
}
