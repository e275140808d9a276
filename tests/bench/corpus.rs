//! The text that programs print.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

pub const MB: usize = 1_000_000;
/// The bytes in a plain line, with its newline.
pub const LINE: usize = 101;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Plain,
    /// Each word has its own pair of the 256 colours.
    Coloured,
}

/// A file of whole lines, each ten words of ten columns. It is the same in every run.
pub struct Corpus {
    pub path: PathBuf,
    pub bytes: usize,
}

impl Corpus {
    /// One of at least that size.
    pub fn new(folder: &Path, style: Style, size: usize) -> anyhow::Result<Corpus> {
        let path = folder.join(format!("{style:?}-{size}"));
        if !path.exists() {
            let mut state: u64 = 1;
            let mut random = || {
                state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                (state >> 56) as u8
            };
            let mut text = Vec::new();
            while text.len() < size {
                for _ in 0..10 {
                    if style == Style::Coloured {
                        write!(text, "\x1b[1;38;5;{};48;5;{}m", random(), random())?;
                    }
                    text.extend((0..9).map(|_| b'a' + random() % 26));
                    text.extend(if style == Style::Coloured { &b"\x1b[0m."[..] } else { b"." });
                }
                text.push(b'\n');
            }
            fs::write(&path, text)?;
        }
        Ok(Corpus { bytes: fs::metadata(&path)?.len() as usize, path })
    }

    pub fn cat(&self) -> String {
        format!("cat {}", ptykeep_drill::rig::command::quoted(&self.path))
    }

    /// Whether all of it is in `output`, in one piece and as a terminal's line discipline passes it on.
    pub fn arrived_in(&self, output: &[u8]) -> anyhow::Result<bool> {
        let text = fs::read(&self.path)?;
        let expected = text.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
        let mut starts = memchr::memmem::find_iter(output, &expected[..LINE - 1]);
        Ok(starts.any(|start| output[start..].starts_with(&expected)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_lost_byte_is_noticed() {
        let folder = tempfile::tempdir().unwrap();
        let corpus = Corpus::new(folder.path(), Style::Coloured, 5000).unwrap();
        let mut output = format!("$ {}$ ", fs::read_to_string(&corpus.path).unwrap().replace('\n', "\r\n"));
        assert!(corpus.arrived_in(output.as_bytes()).unwrap());
        output.remove(3000);
        assert!(!corpus.arrived_in(output.as_bytes()).unwrap());
    }
}
