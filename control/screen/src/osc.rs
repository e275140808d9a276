//! Reading the body of an OSC.

/// An OSC's number, and what follows it.
pub(super) fn split_osc(body: &[u8]) -> Option<(u16, &[u8])> {
    let mut parts = body.splitn(2, |&byte| byte == b';');
    Some((str::from_utf8(parts.next()?).ok()?.parse().ok()?, parts.next().unwrap_or_default()))
}

/// The largest scale and width that OSC 66 has.
const MAX_SIZE: usize = 7;

/// What follows `66;`.
pub(super) struct SizedText {
    pub scale: usize,
    /// The columns of the whole text before scaling. Zero leaves them to the text.
    pub width: usize,
    /// Without controls.
    pub text: String,
}

impl SizedText {
    pub fn parse(arguments: &[u8]) -> Option<SizedText> {
        let arguments = String::from_utf8_lossy(arguments);
        let (options, text) = arguments.split_once(';')?;
        let option = |prefix: &str| -> usize {
            let value: Option<usize> = options.split(':').find_map(|option| option.strip_prefix(prefix)?.parse().ok());
            value.unwrap_or(0).min(MAX_SIZE)
        };
        Some(SizedText { scale: option("s=").max(1), width: option("w="), text: text.replace(char::is_control, "") })
    }
}
