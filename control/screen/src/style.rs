//! Colours and attributes, and the SGR sequences that change them.

const BOLD: u16 = 1;
const DIM: u16 = 1 << 1;
const ITALIC: u16 = 1 << 2;
const BLINK: u16 = 1 << 3;
const INVERSE: u16 = 1 << 4;
const HIDDEN: u16 = 1 << 5;
const STRIKE: u16 = 1 << 6;
const OVERLINE: u16 = 1 << 7;
/// Three bits hold the `n` of `4:n`.
const UNDERLINE_SHIFT: u16 = 8;
const UNDERLINE: u16 = 7 << UNDERLINE_SHIFT;
/// DECSCA: a selective erasure spares the cell. No SGR changes this.
const PROTECTED: u16 = 1 << 11;
const CODES: [(u16, u32); 8] =
    [(BOLD, 1), (DIM, 2), (ITALIC, 3), (BLINK, 5), (INVERSE, 7), (HIDDEN, 8), (STRIKE, 9), (OVERLINE, 53)];

/// DECSCA.
pub(super) const PROTECT: &str = "\x1b[1\"q";
pub(super) const UNPROTECT: &str = "\x1b[0\"q";

/// Terminals ignore a sequence with more parameters than about this.
const MAX_PARAMS: usize = 32;

/// A kind in the top byte and a value below it, so that cells compare quickly. Zero is the default colour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Color(u32);

impl Color {
    /// Kept apart from the first sixteen indexed colours, because terminals may brighten only these when bold.
    const NAMED: u32 = 1 << 24;
    const INDEXED: u32 = 2 << 24;
    const RGB: u32 = 3 << 24;

    fn named(index: u16) -> Color {
        Color(Color::NAMED | u32::from(index))
    }

    /// Reads what follows 38, 48 or 58.
    fn extended(params: &[u16]) -> Option<Color> {
        let byte = |value: u16| u8::try_from(value).ok();
        match *params {
            [5, index, ..] => Some(Color(Color::INDEXED | u32::from(byte(index)?))),
            [2, r, g, b] | [2, _, r, g, b, ..] => {
                Some(Color(Color::RGB | u32::from_be_bytes([0, byte(r)?, byte(g)?, byte(b)?])))
            }
            _ => None,
        }
    }

    /// `base` is 30 for text, 40 for the background and 50 for underlines.
    fn write(self, base: u32, out: &mut String) {
        let [_, r, g, b] = self.0.to_be_bytes().map(u32::from);
        // A terminal without underline colours would read numbers after semicolons as attributes.
        let (indexed, rgb, separator) = if base == 50 { (":5", ":2:", ':') } else { (";5", ";2", ';') };
        let (form, values) = match self.0 & 0xff00_0000 {
            Color::NAMED => return push_param(out, ';', if b < 8 { base + b } else { base + 52 + b }),
            Color::INDEXED => (indexed, &[b][..]),
            Color::RGB => (rgb, &[r, g, b][..]),
            _ => return,
        };
        push_param(out, ';', base + 8);
        out.push_str(form);
        for &value in values.iter() {
            push_param(out, separator, value);
        }
    }
}

/// How a cell looks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Style {
    foreground: Color,
    pub background: Color,
    underline_color: Color,
    attributes: u16,
}

impl Style {
    pub fn is_dim(self) -> bool {
        self.attributes & DIM != 0
    }

    /// The style that erasing with this pen leaves behind.
    pub fn erased(self) -> Style {
        Style { background: self.background, ..Style::default() }
    }

    /// Zero if the two are equal.
    #[inline]
    pub fn difference(self, other: Style) -> u32 {
        (self.foreground.0 ^ other.foreground.0)
            | (self.background.0 ^ other.background.0)
            | (self.underline_color.0 ^ other.underline_color.0)
            | u32::from(self.attributes ^ other.attributes)
    }

    pub fn is_underlined(self) -> bool {
        self.attributes & UNDERLINE != 0
    }

    pub fn is_protected(self) -> bool {
        self.attributes & PROTECTED != 0
    }

    pub fn with_protection(self, on: bool) -> Style {
        Style { attributes: self.attributes & !PROTECTED | if on { PROTECTED } else { 0 }, ..self }
    }

    /// Without the attributes that SGR sets.
    pub fn colors_only(self) -> Style {
        Style { attributes: self.attributes & PROTECTED, ..self }
    }

    /// DECCARA's change for one of its parameters.
    pub fn change_attribute(&mut self, code: u16) {
        let mut restyle = Restyle::default();
        match code {
            0 => restyle.set(BOLD | UNDERLINE | BLINK | INVERSE, 0),
            22 => restyle.set(BOLD, 0),
            1 | 4 | 5 | 7 | 8 | 24 | 25 | 27 | 28 => restyle.add_code(code),
            _ => {}
        }
        restyle.apply(self);
    }

    /// DECRARA's change for one of its parameters.
    pub fn reverse_attribute(&mut self, code: u16) {
        match code {
            0 => [1, 4, 5, 7].into_iter().for_each(|code| self.reverse_attribute(code)),
            1 => self.attributes ^= BOLD,
            4 => self.change_attribute(if self.is_underlined() { 24 } else { 4 }),
            5 => self.attributes ^= BLINK,
            7 => self.attributes ^= INVERSE,
            8 => self.attributes ^= HIDDEN,
            _ => {}
        }
    }

    /// Appends what takes a pen from `old` to this style. Its SGR begins with a reset.
    pub fn write_change(self, old: Style, out: &mut String) {
        if old.is_protected() && !self.is_protected() {
            out.push_str(UNPROTECT);
        }
        out.push_str("\x1b[");
        self.write_params(out);
        out.push('m');
        // In xterm.js the reset has ended any protection.
        if self.is_protected() {
            out.push_str(PROTECT);
        }
    }

    pub fn write_params(self, out: &mut String) {
        out.push('0');
        if self.attributes != 0 {
            for (_, code) in CODES.into_iter().filter(|(bit, _)| self.attributes & bit != 0) {
                push_param(out, ';', code);
            }
            let underline = u32::from((self.attributes & UNDERLINE) >> UNDERLINE_SHIFT);
            if underline > 0 {
                out.push_str(";4");
            }
            if underline > 1 {
                push_param(out, ':', underline);
            }
        }
        self.foreground.write(30, out);
        self.background.write(40, out);
        self.underline_color.write(50, out);
    }
}

/// Appends a number below 1,000. Every coloured line that scrolls comes here, and `write!` is slower.
fn push_param(out: &mut String, separator: char, value: u32) {
    out.push(separator);
    for unit in [100, 10, 1] {
        if value >= unit || unit == 1 {
            out.push(char::from(b'0' + (value / unit % 10) as u8));
        }
    }
}

/// The combined effect of any number of SGR sequences, on a style that need not be known yet.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Restyle {
    /// Foreground, background and underline.
    colors: [Option<Color>; 3],
    /// The attributes that are decided, and their values.
    mask: u16,
    attributes: u16,
}

impl Restyle {
    const RESET: Restyle = Restyle { colors: [Some(Color(0)); 3], mask: !PROTECTED, attributes: 0 };

    /// Adds a sequence's effect. If it is not an SGR, changes nothing and returns false.
    #[inline]
    pub fn add(&mut self, sequence: &[u8]) -> bool {
        let [0x1b, b'[', body @ .., b'm'] = sequence else { return false };
        // The forms that make up most coloured output are read directly.
        let digit = |byte: u8| u16::from(byte - b'0');
        match *body {
            [] | [b'0'] => *self = Restyle::RESET,
            [tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => self.add_code(digit(tens) * 10 + digit(ones)),
            [first @ b'0'..=b'9', b';', tens @ b'0'..=b'9', ones @ b'0'..=b'9']
            | [b'0', first @ b'0'..=b'9', b';', tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => {
                self.add_code(digit(first));
                self.add_code(digit(tens) * 10 + digit(ones));
            }
            _ => return self.add_params(body),
        }
        true
    }

    pub fn apply(&self, style: &mut Style) {
        let [foreground, background, underline_color] = self.colors;
        style.foreground = foreground.unwrap_or(style.foreground);
        style.background = background.unwrap_or(style.background);
        style.underline_color = underline_color.unwrap_or(style.underline_color);
        style.attributes = style.attributes & !self.mask | self.attributes;
    }

    fn add_params(&mut self, body: &[u8]) -> bool {
        let mut params = [0; MAX_PARAMS];
        // Bit n of `joined` says that a colon follows parameter n.
        let (mut last, mut value, mut joined) = (0, 0u32, 0u32);
        for &byte in body {
            match byte {
                b'0'..=b'9' => value = (value * 10 + u32::from(byte - b'0')).min(u16::MAX.into()),
                b':' | b';' if last + 1 < MAX_PARAMS => {
                    params[last] = value as u16;
                    joined |= u32::from(byte == b':') << last;
                    (last, value) = (last + 1, 0);
                }
                _ => return false,
            }
        }
        params[last] = value as u16;

        let mut at = 0;
        while at <= last {
            let (code, rest) = (params[at], &params[at + 1..=last]);
            let mut taken = (joined >> at).trailing_ones() as usize;
            match code {
                38 | 48 | 58 => {
                    if taken == 0 {
                        taken = rest.len().min(if rest.first() == Some(&2) { 4 } else { 2 });
                    }
                    let slot = &mut self.colors[usize::from(code / 10 - 3)];
                    *slot = Color::extended(&rest[..taken]).or(*slot);
                }
                4 if taken > 0 && rest[0] <= 5 => self.set(UNDERLINE, rest[0] << UNDERLINE_SHIFT),
                _ if taken == 0 => self.add_code(code),
                _ => {}
            }
            at += 1 + taken;
        }
        true
    }

    #[inline]
    fn add_code(&mut self, code: u16) {
        match code {
            0 => *self = Restyle::RESET,
            1 => self.set(BOLD, BOLD),
            2 => self.set(DIM, DIM),
            3 => self.set(ITALIC, ITALIC),
            4 => self.set(UNDERLINE, 1 << UNDERLINE_SHIFT),
            5 | 6 => self.set(BLINK, BLINK),
            7 => self.set(INVERSE, INVERSE),
            8 => self.set(HIDDEN, HIDDEN),
            9 => self.set(STRIKE, STRIKE),
            21 => self.set(UNDERLINE, 2 << UNDERLINE_SHIFT),
            22 => self.set(BOLD | DIM, 0),
            23 => self.set(ITALIC, 0),
            24 => self.set(UNDERLINE, 0),
            25 => self.set(BLINK, 0),
            27 => self.set(INVERSE, 0),
            28 => self.set(HIDDEN, 0),
            29 => self.set(STRIKE, 0),
            30..=37 => self.colors[0] = Some(Color::named(code - 30)),
            40..=47 => self.colors[1] = Some(Color::named(code - 40)),
            39 | 49 | 59 => self.colors[usize::from(code / 10 - 3)] = Some(Color::default()),
            53 => self.set(OVERLINE, OVERLINE),
            55 => self.set(OVERLINE, 0),
            90..=97 => self.colors[0] = Some(Color::named(code - 82)),
            100..=107 => self.colors[1] = Some(Color::named(code - 92)),
            _ => {}
        }
    }

    fn set(&mut self, mask: u16, attributes: u16) {
        self.mask |= mask;
        self.attributes = self.attributes & !mask | attributes;
    }
}
