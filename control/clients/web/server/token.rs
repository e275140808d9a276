//! The secret in the link. It never goes over a connection: each side only proves that it has it. So a program that takes the port
//! while the server is away learns nothing from the tabs that try to come back.

use std::io::{self, Write};
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use hmac::{Hmac, Mac};
use ptykeep_client::Dir;
use sha2::Sha256;

const BYTES: usize = 32;

#[derive(PartialEq)]
pub struct Token(String);

pub fn random_text() -> io::Result<String> {
    let mut bytes: [u8; BYTES] = [0; BYTES];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

fn path(dir: &Dir) -> PathBuf {
    dir.path().join("dashboard.token")
}

impl Token {
    pub fn read(dir: &Dir) -> Option<Token> {
        let text: String = std::fs::read_to_string(path(dir)).ok()?.trim().to_owned();
        BASE64_URL_SAFE_NO_PAD.decode(&text).is_ok_and(|bytes| bytes.len() == BYTES).then_some(Token(text))
    }

    /// Stores a new one, which revokes the last.
    pub fn renew(dir: &Dir) -> io::Result<Token> {
        let (text, mut file) = (random_text()?, tempfile::NamedTempFile::new_in(dir.path())?);
        writeln!(file, "{text}")?;
        file.as_file().sync_all()?;
        file.persist(path(dir))?;
        Ok(Token(text))
    }

    /// A browser sends the fragment to no server.
    pub fn link(&self, origin: &crate::Origin) -> String {
        format!("{origin}/#token={}", self.0)
    }

    fn sign(&self, words: &[&str]) -> Hmac<Sha256> {
        Hmac::new_from_slice(self.0.as_bytes())
            .map(|mac: Hmac<Sha256>| mac.chain_update(words.join(" ")))
            .expect("any length is a key")
    }

    pub(crate) fn proof(&self, words: &[&str]) -> String {
        BASE64_STANDARD.encode(self.sign(words).finalize().into_bytes())
    }

    pub(crate) fn is_proof(&self, proof: &str, words: &[&str]) -> bool {
        BASE64_STANDARD.decode(proof).is_ok_and(|proof| self.sign(words).verify_slice(&proof).is_ok())
    }
}
