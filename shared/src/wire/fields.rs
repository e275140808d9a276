//! Reads the fields of a payload with a fixed layout.

use super::{Frame, WireError};
use crate::size::Size;

pub(super) struct Fields<'a> {
    kind: u16,
    rest: &'a [u8],
}

impl<'a> Fields<'a> {
    pub fn of(frame: Frame<'a>) -> Fields<'a> {
        Fields { kind: frame.kind, rest: frame.payload }
    }

    pub fn malformed(&self) -> WireError {
        WireError::Malformed(self.kind)
    }

    pub fn take<const N: usize>(&mut self) -> Result<[u8; N], WireError> {
        let (field, rest) = self.rest.split_first_chunk().ok_or(self.malformed())?;
        self.rest = rest;
        Ok(*field)
    }

    pub fn u8(&mut self) -> Result<u8, WireError> {
        self.take().map(u8::from_le_bytes)
    }

    pub fn u16(&mut self) -> Result<u16, WireError> {
        self.take().map(u16::from_le_bytes)
    }

    pub fn u32(&mut self) -> Result<u32, WireError> {
        self.take().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, WireError> {
        self.take().map(u64::from_le_bytes)
    }

    /// A position in a client's input. It leaves room for what is added to it.
    pub fn position(&mut self) -> Result<u64, WireError> {
        Some(self.u64()?).filter(|&position| position <= i64::MAX as u64).ok_or(self.malformed())
    }

    /// Columns, then rows. Zero in either means that the sender has no size.
    pub fn size(&mut self) -> Result<Option<Size>, WireError> {
        let (cols, rows) = (self.u16()?, self.u16()?);
        Ok((cols != 0 && rows != 0).then(|| Size::clamped(cols, rows)))
    }

    pub fn rest(self) -> &'a [u8] {
        self.rest
    }

    pub fn text(self) -> String {
        String::from_utf8_lossy(self.rest).into_owned()
    }
}

pub(super) fn put_size(out: &mut Vec<u8>, size: Option<Size>) {
    out.extend(size.map_or(0, Size::cols).to_le_bytes());
    out.extend(size.map_or(0, Size::rows).to_le_bytes());
}
