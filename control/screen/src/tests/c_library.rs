//! The C library's widths, which programs assume.

use std::process::Command;

use super::super::width::width;

/// One character for each code point: its width, or `-` if it has none. Python asks, so that no locale is set here.
pub fn widths() -> String {
    let script = "import ctypes, locale\n\
                  locale.setlocale(locale.LC_CTYPE, 'C.UTF-8')\n\
                  wcwidth = ctypes.CDLL('libc.so.6').wcwidth\n\
                  print(''.join(str(wcwidth(code))[0] for code in range(0x110000)), end='')";
    let output = Command::new("python3").args(["-c", script]).output().expect("this test needs python3");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Whether glibc's releases disagree about it.
fn is_disputed(character: char) -> bool {
    matches!(u32::from(character), 0x2630..=0x2637 | 0x268a..=0x268f | 0x1d300..=0x1d376)
        || matches!(u32::from(character), 0x3164 | 0xffa0 | 0xfff9..=0xfffb | 0x1171e | 0x13430..=0x1343f)
}

#[test]
#[ignore = "needs glibc and python3"]
fn every_character_that_the_c_library_knows_has_its_width() {
    let widths: String = widths();
    let known = (' '..=char::MAX).filter(|&character| !is_disputed(character)).filter_map(|character| {
        Some((character, char::from(widths.as_bytes()[character as usize]).to_digit(10)? as usize))
    });
    let known: Vec<(char, usize)> = known.collect();
    assert!(known.len() > 250_000);
    let wrong: Vec<_> = known.into_iter().filter(|&(character, theirs)| width(character) != Some(theirs)).collect();
    assert_eq!(wrong, []);
}
