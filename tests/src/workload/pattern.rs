//! What a workload prints. Every byte follows from its pid and its position, so a checker can begin anywhere.

use std::ops::Range;

use crate::rig::Random;

/// `drill PID NUMBER LETTERS CHECKSUM`.
const LINE: usize = 60;
const CHECKSUM_AT: usize = LINE - 8;
const ENTER_SCREEN: &str = "\x1b[?1049h\x1b[2J\x1b[H";
/// Drawn once, so that only a screen that was kept whole still has it.
const TITLE: &str = "ptykeep-drill workload";
const WIDE: &str = " 世é";
/// Below the title.
const ROWS: u64 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// Lines at a steady pace
    Lines = 1,
    /// Lines as fast as the terminal takes them
    Flood = 2,
    /// A full-screen program that redraws one row after another
    Screen = 3,
}

#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    pub kind: Kind,
    pub pid: u32,
}

fn put_digits<const RADIX: u64>(out: &mut [u8], mut number: u64) {
    for digit in out.iter_mut().rev() {
        (*digit, number) = (b"0123456789abcdef"[(number % RADIX) as usize], number / RADIX);
    }
}

fn line(pid: u32, number: u64) -> [u8; LINE] {
    let mut line: [u8; LINE] = [b' '; LINE];
    line[..5].copy_from_slice(b"drill");
    put_digits::<10>(&mut line[6..13], pid.into());
    put_digits::<10>(&mut line[14..26], number);
    let mut random: Random = Random(number ^ u64::from(pid) << 40);
    for letters in line[27..51].chunks_mut(8) {
        letters.copy_from_slice(&((random.next_u64() & 0x0f0f_0f0f_0f0f_0f0f) + 0x6161_6161_6161_6161).to_le_bytes());
    }
    let checksum: u32 = crc32fast::hash(&line[..CHECKSUM_AT]);
    put_digits::<16>(&mut line[CHECKSUM_AT..], checksum.into());
    line
}

/// The last whole line of a workload in some output: where it begins, and its pid and number.
pub fn last_line(output: &[u8]) -> Option<(usize, u32, u64)> {
    output.windows(LINE).enumerate().rev().filter(|(_, text)| text.starts_with(b"drill ")).find_map(|(at, text)| {
        let pid: u32 = str::from_utf8(&text[6..13]).ok()?.parse().ok()?;
        let number: u64 = str::from_utf8(&text[14..26]).ok()?.parse().ok()?;
        (text == line(pid, number)).then_some((at, pid, number))
    })
}

impl Pattern {
    /// The least columns and rows on which nothing wraps or overlaps.
    pub const NEEDS: (u16, u16) = (LINE as u16 + 5, ROWS as u16 + 1);

    fn prologue(self) -> u64 {
        if self.kind == Kind::Screen { (ENTER_SCREEN.len() + TITLE.len()) as u64 } else { 0 }
    }

    /// The bytes that one line takes, with what surrounds it.
    pub fn stride(self) -> u64 {
        (LINE + if self.kind == Kind::Screen { 12 + WIDE.len() + 3 } else { 2 }) as u64
    }

    /// Where the text of a line begins.
    pub fn position_of(self, number: u64) -> u64 {
        self.prologue() + number * self.stride() + if self.kind == Kind::Screen { 12 } else { 0 }
    }

    /// The line that a position is in.
    pub fn number_at(self, position: u64) -> u64 {
        position.saturating_sub(self.prologue()) / self.stride()
    }

    pub fn bytes(self, range: Range<u64>) -> Vec<u8> {
        let mut number: u64 = self.number_at(range.start);
        let mut out: Vec<u8> = Vec::with_capacity((range.end - range.start + 3 * self.stride()) as usize);
        let start: u64 = if number == 0 { 0 } else { self.prologue() + number * self.stride() };
        if number == 0 && self.kind == Kind::Screen {
            out.extend([ENTER_SCREEN, TITLE].concat().bytes());
        }
        while start + (out.len() as u64) < range.end {
            if self.kind == Kind::Screen {
                out.extend(format!("\x1b[{:02};1H\x1b[3{}m", number % ROWS + 2, number % 7 + 1).bytes());
                out.extend(line(self.pid, number).into_iter().chain(WIDE.bytes()).chain(*b"\x1b[m"));
            } else {
                out.extend_from_slice(&line(self.pid, number));
                out.extend_from_slice(b"\r\n");
            }
            number += 1;
        }
        out.truncate((range.end - start) as usize);
        out.drain(..(range.start - start) as usize);
        out
    }

    /// Compares a screen with the one that so many bytes leave, and describes the first row that differs.
    pub fn check_screen(self, position: u64, height: usize, screen: &str) -> Result<(), String> {
        let text = |number: u64| String::from_utf8_lossy(&line(self.pid, number)).into_owned();
        let whole: u64 = self.number_at(position);
        let mut rows: Vec<&str> = screen.trim_end().lines().map(str::trim_end).collect();
        let mut expected: Vec<Option<String>> = Vec::new();
        if self.kind != Kind::Screen {
            let begun: String = text(whole)[..LINE.min((position % self.stride()) as usize)].trim_end().to_owned();
            let shown: u64 = whole.min(height as u64 - 1);
            expected.extend((whole - shown..whole).map(|number| Some(text(number))));
            expected.extend((!begun.is_empty()).then_some(Some(begun)));
            // Whatever was there before the workload began may still be above it.
            rows.drain(..rows.len().saturating_sub(expected.len()));
        } else if whole >= ROWS {
            expected.push(Some(TITLE.to_owned()));
            let latest = |row: u64| whole - 1 - (whole - 1 + ROWS - row) % ROWS;
            // The row that is being drawn is part old and part new.
            expected.extend((0..ROWS).map(|row| (row != whole % ROWS).then(|| text(latest(row)) + WIDE)));
        } else {
            return Ok(());
        }
        expected.resize(expected.len().max(rows.len()), Some(String::new()));
        for (index, wanted) in expected.iter().enumerate() {
            let found: &str = rows.get(index).copied().unwrap_or_default();
            if let Some(wanted) = wanted.as_ref().filter(|wanted| *wanted != found) {
                return Err(format!("row {} is {found:?}, and should be {wanted:?}", index + 1));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_piece_is_that_piece_of_the_whole_and_names_its_own_position() {
        for kind in [Kind::Lines, Kind::Screen] {
            let pattern = Pattern { kind, pid: 4242 };
            let whole = pattern.bytes(0..1000);
            for start in 0..700 {
                let piece = pattern.bytes(start..start + 200);
                assert_eq!(piece, whole[start as usize..][..200]);
                let (at, pid, number) = last_line(&piece).unwrap();
                assert_eq!((start + at as u64, pid), (pattern.position_of(number), 4242));
            }
        }
    }

    #[test]
    fn a_screen_that_lacks_a_line_or_is_stale_is_wrong() {
        let pattern = Pattern { kind: Kind::Lines, pid: 1 };
        let output = String::from_utf8(pattern.bytes(0..62 * 5 + 9)).unwrap();
        assert_eq!(pattern.check_screen(62 * 5 + 9, 24, &output), Ok(()));
        assert!(pattern.check_screen(62 * 6 + 9, 24, &output).is_err());
        assert!(pattern.check_screen(62 * 5 + 9, 24, &output[62..]).is_err());
    }
}
