//! tmux's prefix key, with which its callers detach.

pub struct Prefix {
    key: u8,
    is_pressed: bool,
}

impl Prefix {
    pub fn new(key: u8) -> Prefix {
        Prefix { key, is_pressed: false }
    }

    /// Gives what is for the session, and whether to detach after that. The key twice is the key once, and before any other
    /// key but `d` it goes on with that.
    pub fn filter(&mut self, typed: &[u8]) -> (Vec<u8>, bool) {
        let mut passed: Vec<u8> = Vec::with_capacity(typed.len());
        for &byte in typed {
            match (std::mem::take(&mut self.is_pressed), byte == self.key) {
                (true, _) if byte == b'd' => return (passed, true),
                (true, false) => passed.extend([self.key, byte]),
                (false, true) => self.is_pressed = true,
                _ => passed.push(byte),
            }
        }
        (passed, false)
    }
}
