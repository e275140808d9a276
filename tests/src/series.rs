//! The input that the drill writes, and the comparison with what has arrived.

/// The length of each word that is written.
pub const WORD: usize = 6;

/// One writer's input. Each writer has an alphabet of its own, so that two may be mixed in any way.
pub struct Series {
    first_letter: u8,
    written: Vec<u8>,
    /// All before this has either arrived or is missing.
    checked: usize,
    missing: u64,
    /// How many bytes the writer was told might not have arrived.
    doubtful: u64,
    /// Its writer has gone, so the rest need not arrive.
    abandoned: bool,
}

impl Series {
    pub fn new(first_letter: u8) -> Series {
        Series { first_letter, written: Vec::new(), checked: 0, missing: 0, doubtful: 0, abandoned: false }
    }

    /// The next word: its number in five letters, and a `z`.
    pub fn write_word(&mut self) -> Vec<u8> {
        let number: usize = self.written.len() / WORD;
        let letters = (0..WORD as u32 - 1).map(|place| (number / 25usize.pow(place) % 25) as u8);
        let word: Vec<u8> = letters.chain([25]).map(|letter| self.first_letter + letter).collect();
        self.written.extend(&word);
        word
    }

    pub fn doubt(&mut self, count: u64) {
        self.doubtful += count;
    }

    pub fn abandon(&mut self) {
        self.abandoned = true;
    }

    /// What arrives must be what was written, less at most as many bytes as were said to be in doubt.
    pub fn take(&mut self, input: &[u8]) -> Result<(), String> {
        for &byte in input.iter().filter(|byte| (self.first_letter..self.first_letter + 26).contains(byte)) {
            let excused: usize = (self.doubtful - self.missing) as usize;
            let Some(skipped) = self.written[self.checked..].iter().take(excused + 1).position(|&it| it == byte) else {
                let due: Option<String> = self.written.get(self.checked).map(|&due| format!("'{}'", due as char));
                return Err(format!(
                    "after {} bytes the program got '{}' where {} was due: input was repeated, or lost without notice",
                    self.checked,
                    byte as char,
                    due.as_deref().unwrap_or("nothing")
                ));
            };
            (self.checked, self.missing) = (self.checked + skipped + 1, self.missing + skipped as u64);
        }
        Ok(())
    }

    /// How many bytes the writer was told might not have arrived.
    pub fn doubtful(&self) -> u64 {
        self.doubtful
    }

    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    pub fn is_complete(&self) -> Result<(), String> {
        match self.missing + (self.written.len() - self.checked) as u64 {
            lost if lost > self.doubtful && !self.abandoned => Err(format!(
                "{lost} of {} bytes never arrived, and {} were said to be in doubt",
                self.written.len(),
                self.doubtful
            )),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checked(doubt: u64, arrive: impl Fn(Vec<Vec<u8>>) -> Vec<u8>) -> Result<(), String> {
        let mut series = Series::new(b'a');
        let words = (0..4).map(|_| series.write_word()).collect();
        series.doubt(doubt);
        series.take(&arrive(words)).and_then(|()| series.is_complete())
    }

    #[test]
    fn doubt_excuses_a_loss_of_its_size_and_never_a_repeat() {
        let some = |picks: &'static [usize]| {
            move |words: Vec<Vec<u8>>| picks.iter().flat_map(|&it| words[it].clone()).collect()
        };
        assert_eq!(checked(0, |words| words.join(&b'X')), Ok(()));
        assert_eq!(checked(6, some(&[0, 2, 3])), Ok(()));
        assert!(checked(5, some(&[0, 2, 3])).is_err());
        assert!(checked(0, some(&[0, 1, 2])).is_err());
        assert!(checked(6, some(&[0, 1, 1, 2, 3])).is_err());
        assert!(checked(6, some(&[0, 2, 1, 3])).is_err());
    }
}
