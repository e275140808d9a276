//! The parts of a control sequence.

use super::{CAN, ESC, SUB};

/// A well-formed `ESC [` sequence. Its numbers are read on demand, so parsing allocates nothing.
#[derive(Clone, Copy, Debug)]
pub struct Csi<'a> {
    /// The marker before the parameters: one of `<=>?`.
    pub private: Option<u8>,
    /// The byte that names the function.
    pub final_byte: u8,
    /// Digits, `:` and `;`, among which may be bytes that a terminal executes or skips.
    params: &'a [u8],
    intermediates: [u8; 2],
    intermediate_count: usize,
}

impl<'a> Csi<'a> {
    /// Parses one whole sequence. Gives `None` for other kinds, and for one that terminals ignore as malformed.
    pub fn parse(sequence: &'a [u8]) -> Option<Csi<'a>> {
        let &[ESC, b'[', ref body @ .., final_byte @ 0x40..=0x7e] = sequence else { return None };
        let mut csi = Csi { private: None, final_byte, params: &[], intermediates: [0; 2], intermediate_count: 0 };
        for (index, &byte) in body.iter().enumerate() {
            let before_intermediates = csi.intermediate_count == 0;
            match byte {
                b'0'..=b';' if before_intermediates => csi.params = &body[..=index],
                b'<'..=b'?' if before_intermediates && csi.params.is_empty() && csi.private.is_none() => {
                    csi.private = Some(byte);
                }
                0x20..=0x2f => {
                    *csi.intermediates.get_mut(csi.intermediate_count)? = byte;
                    csi.intermediate_count += 1;
                }
                0x30..=0x7e | CAN | SUB | ESC => return None,
                _ => {}
            }
        }
        Some(csi)
    }

    /// The bytes between the parameters and the final byte, such as the `$` of `CSI ? 1 $ p`.
    pub fn intermediates(&self) -> &[u8] {
        &self.intermediates[..self.intermediate_count]
    }

    /// The parameters, without their sub-parameters. An empty one is 0, and a huge one saturates.
    pub fn params(&self) -> impl Iterator<Item = u16> + use<'a> {
        self.fields().map(number)
    }

    /// The parameter at `index`, or 0, which means "the default", if there is none.
    pub fn param(&self, index: usize) -> u16 {
        self.subparam(index, 0)
    }

    /// One of the colon-separated parts of the parameter at `index`, or 0 if there is none.
    pub fn subparam(&self, index: usize, part: usize) -> u16 {
        self.fields().nth(index).and_then(|field| field.split(|&byte| byte == b':').nth(part)).map_or(0, number)
    }

    fn fields(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let any = !self.params.is_empty();
        self.params.split(|&byte| byte == b';').filter(move |_| any)
    }
}

fn number(field: &[u8]) -> u16 {
    let digits = field.iter().take_while(|&&byte| byte != b':').filter(|byte| byte.is_ascii_digit());
    digits.fold(0, |value: u16, digit| value.saturating_mul(10).saturating_add(u16::from(digit - b'0')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_is_found() {
        let csi = Csi::parse(b"\x1b[?12;;4:3;99999$p").unwrap();
        assert_eq!((csi.private, csi.intermediates(), csi.final_byte), (Some(b'?'), &b"$"[..], b'p'));
        assert_eq!(csi.params().collect::<Vec<_>>(), [12, 0, 4, u16::MAX]);
        assert_eq!((csi.subparam(2, 1), csi.subparam(2, 2), csi.param(9)), (3, 0, 0));
        assert_eq!(Csi::parse(b"\x1b[?u").unwrap().params().count(), 0);
    }

    #[test]
    fn controls_inside_are_skipped() {
        let csi = Csi::parse(b"\x1b[\r?2\n5h").unwrap();
        assert_eq!((csi.private, csi.param(0)), (Some(b'?'), 25));
    }

    #[test]
    fn malformed_sequences_are_refused() {
        for sequence in ["\x1b[1?h", "\x1b[??h", "\x1b[$1p", "\x1b[$$$p", "\x1b[1", "\x1b[", "\x1b[1mm", "\x1b]0m"] {
            assert!(Csi::parse(sequence.as_bytes()).is_none(), "{sequence:?}");
        }
    }
}
