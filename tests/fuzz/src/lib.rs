//! What the targets have in common: reading an input as a script, cutting a stream, and planting seeds.

use std::path::Path;

use ptykeep::fuzzing::{Screen, assert_same};
use ptykeep_shared::size::Size;

/// Few rows of scrollback, so that its limit is reached.
pub const SCROLLBACK: usize = 12;

/// An input, read from its start. After its end come zeros.
pub struct Script<'a>(pub &'a [u8]);

impl<'a> Script<'a> {
    pub fn is_over(&self) -> bool {
        self.0.is_empty()
    }

    /// At most so many bytes.
    pub fn bytes(&mut self, most: usize) -> &'a [u8] {
        let taken: &[u8];
        (taken, self.0) = self.0.split_at(most.min(self.0.len()));
        taken
    }

    /// A little-endian number of so many bytes.
    pub fn number(&mut self, width: usize) -> u64 {
        self.bytes(width).iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    pub fn byte(&mut self) -> u8 {
        self.number(1) as u8
    }

    /// A small size, at which text soon wraps and scrolls.
    pub fn size(&mut self) -> Size {
        let byte = u16::from(self.byte());
        Size::clamped(2 + byte % 32, 1 + byte / 32)
    }
}

/// Cuts bytes into pieces, some of them empty, at places that follow from the seed. Long ones get longer pieces.
pub fn pieces(mut bytes: &[u8], seed: u8) -> impl Iterator<Item = &[u8]> {
    let (mut state, longest) = (u32::from(seed), (2 << (seed % 8)) + bytes.len() / 64);
    std::iter::from_fn(move || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let length = ((state >> 16) as usize % longest).min(bytes.len());
        if bytes.is_empty() { None } else { bytes.split_off(..length) }
    })
}

/// Output in which each byte follows from its offset, and none is zero.
pub fn pattern(offset: u64, length: usize) -> Vec<u8> {
    const PERIOD: &[u8; 61] = b"\x1b[1mthe quick brown fox jumps over the lazy dog\x1b[m 01234567\r\n";
    let start = (offset % PERIOD.len() as u64) as usize;
    PERIOD.repeat(length / PERIOD.len() + 2)[start..start + length].to_vec()
}

/// Output that uses all that a screen keeps, and every kind of query. The first is the shortest.
pub const OUTPUTS: [&str; 9] = [
    "one two\r\nthree 漢字 e\u{301}😀\tx\x08\x07\r\n\n\n$ ",
    "\x1b[1;2;3;4:3;5;7;8;9;21;53;31;42ma\x1b[38;5;200;48;2;1;2;3;58:2::4:5:6mb\x1b[22;23;24;59;95;103m\x1b[K\x1b[m\r\n",
    "abc\x1b[2;3H\x1b[@\x1b[2A\x1b[B\x1b[C\x1b[D\x1b[E\x1b[F\x1b[3G\x1b[I\x1b[1J\x1b[L\x1b[M\x1b[P\x1b[S\x1b[T\x1b[X\x1b[Zx\x1b[3b",
    "\x1b[2;3r\x1b[?6h\x1b7\x1bD\x1bE\x1bM\x1bH\x1b[g\x1b8\x1b(0q\x1b)0\x0eq\x0f\x1b[4h\x1b[20h\x1b#8\x1b[2d\x1b[s\x1b[u\x1b[!p\x1bc",
    "a\x1b[?1049h\x1b[?1;5;12;66;1000;1002;1006;1004;2004;2026h\x1b[?7;25lb\x1b=\x1b[>1u\x1b[=3;2u\x1b[<u\x1b[>4;2m\x1b[3 q\x1b[?1049l",
    "\x1b]2;title\x07\x1b[22;0t\x1b]8;id=x;http://a\x1b\\link\x1b]8;;\x07\x1b[23;0t\x1b[?47h\x1b[?1048h\x1b[?1047l\x1b[3J",
    "\x1b]4;1;#123456;2;rgb:1/2/3\x07\x1b]10;#fff;#000\x07\x1b]104;1\x07\x1b]110\x07\x1b]9;done\x07\x1b]777;notify;a;b\x07",
    "\x1b[c\x1b[>c\x1b[=c\x1b[5n\x1b[6n\x1b[?6n\x1b[?25$p\x1b[4$p\x1b[>q\x1b[?u\x1b[?4m\x1b[18t\x1b[14t\x1bZ",
    "\x1b]11;?\x07\x1b]4;1;?\x1b\\\x1b]52;c;?\x07\x1bP$qm\x1b\\\x1bP+q544e\x1b\\\x1b_Gi=1,a=q\x1b\\\x1b[1\x18\x1bPq#0\x1b\\",
];

/// The screen that a snapshot of this one gives, which must be the same.
pub fn restored(screen: &Screen) -> Screen {
    let copy = Screen::from_snapshot(screen.size(), &screen.checkpoint(), SCROLLBACK);
    assert_same(screen, &copy);
    copy
}

/// Writes a target's first inputs into the folder `FUZZ_SEEDS`. libFuzzer reads its corpus after this.
pub fn plant(seeds: impl IntoIterator<Item = Vec<u8>>) {
    let Some(folder) = std::env::var_os("FUZZ_SEEDS") else { return };
    for (number, seed) in seeds.into_iter().enumerate() {
        std::fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).expect("the corpus is writable");
    }
}
