//! Generated output for the comparisons with other terminals: xterm's control functions, and the world's scripts.

use proptest::collection::vec;
use proptest::prelude::*;

use super::streams::one_of;

/// Latin, Greek, Cyrillic, Hebrew, Arabic, the scripts of India, Thai, Tibetan, Myanmar, Khmer, and East Asia's.
const SCRIPTS: &str = "é|e\u{301}|Việt|ß|soft\u{ad}ly|αβγ|жук|שָׁלוֹם|مَرْحَبًا|\u{600}١٢|\u{70f}ܐ|हिन्दी|क्षि|বাংলা|ভাষা|\
                       தமிழ்|കാ|ಕೀ|ଓଡ଼ିଆ|සිංහල|น้ำ|ที่|བོད|မြန်|ខ្មែរ|\u{17d8}|漢字|日|かな|ｶﾞ|한글|\u{1112}\u{1161}\u{11ab}|\
                       \u{3000}|\u{3164}|☰|─│|\u{301}|\u{200b}|\u{200d}";
const EMOJI: &str = "😀|👍🏽|🏽|👨‍👩‍👧|👩🏽‍❤️‍💋‍👨🏿|❤|❤\u{fe0f}|\u{fe0f}|⌚\u{fe0e}|1\u{fe0f}\u{20e3}|🇩🇪|🇯|🏳\u{fe0f}\u{200d}🌈|\
                     🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}";

pub fn ascii() -> impl Strategy<Value = String> {
    one_of("a|b|q|#|xyz|lorem ipsum|0123456789| |  ")
}

/// Small numbers, which reach the edges of a small screen, and sometimes none or a large one.
fn number() -> impl Strategy<Value = String> {
    one_of("||0|1|1|2|2|3|4|5|7|11|40")
}

fn csi(numbers: usize, names: &'static str) -> impl Strategy<Value = String> {
    (vec(number(), numbers), one_of(names)).prop_map(|(numbers, name)| format!("\x1b[{}{name}", numbers.join(";")))
}

fn escapes(bodies: &'static str) -> impl Strategy<Value = String> {
    one_of(bodies).prop_map(|body| format!("\x1b{body}"))
}

fn modes(numbers: &'static str, actions: &'static str) -> impl Strategy<Value = String> {
    (one_of(numbers), one_of(actions)).prop_map(|(mode, action)| format!("\x1b[?{mode}{action}"))
}

/// The functions that move the cursor or change cells, and that both xterm and xterm.js have.
fn editing() -> impl Strategy<Value = String> {
    prop_oneof![
        6 => one_of("\r\n|\r\n|\n|\r|\t|\x08|\x0b|\x0c|\x0e|\x0f|\x07|\0"),
        8 => csi(1, "@|A|B|C|D|E|F|G|I|L|M|P|S|T|X|Z|^|`|a|d|e| @| A|'}|'~"),
        3 => csi(2, "H|H|f|r"),
        3 => (one_of("|?"), one_of("|0|1|2"), one_of("J|K")).prop_map(|(kind, part, name)| format!("\x1b[{kind}{part}{name}")),
        4 => escapes("7|8|[s|[u|D|E|H|M|[g|[3g|[r|[1\"q|[0\"q|[2\"q|[4h|[4l|[20h|[20l|(0|(B|)0|)B|*0|+0|n|o"),
        2 => modes("6|7|1048|1049", "h|l"),
        1 => (one_of("a|q"), csi(1, "b")).prop_map(|(character, repeat)| character + &repeat),
        1 => escapes("c|[!p|#8|[3J|[2\n;3H|[1\r\x18|[1;\x1a|[\x08\x1b[C|[1?2A\0|[2$$$A"),
    ]
}

fn sgr() -> impl Strategy<Value = String> {
    let params = "|0|1|2|3|4|4:0|4:1|4:2|4:3|4:4|4:5|5|7|8|9|10|21|22|23|24|25|27|28|29|30|37|39|40|47|49|53|55|59|90|\
                  97|100|107|38;5;1|38:5:255|48;5;200|38;2;1;20;255|48;2;;;9|48:2::9:8:7|58:5:3|58;2;4;5;6";
    vec(one_of(params), 1..4).prop_map(|params| format!("\x1b[{}m", params.join(";")))
}

/// What should leave no trace: queries, graphics, and functions for windows, printers and keyboards.
fn passing() -> impl Strategy<Value = String> {
    escapes(
        "[c|[>c|[=c|[5n|[6n|[?6n|[?25$p|[>q|[?u|[18t|[8;9;9t|[0i|[1q|[x|[>1u|[<u|[>4;2m|[>1p|[>0t|[1;1;1;1;1T|[2;3s|[3 t|\
         [1'z|[?1;1S|[?3h|[?4l|[2h|[12l|Z|l|m| F|}|~|\\|#5|P$qm\x1b\\|P+q544e\x1b\\|Pq#0~\x1b\\|_Gi=1\x1b\\|^pm\x1b\\|\
         Xsos\x1b\\|]1;icon\x07|]4;1;red\x07|]11;?\x07|]52;c;aGk=\x07|]104\x07|]7;file:///\x07|]9;4;1;5\x07|]133;A\x07",
    )
}

/// Everything that xterm.js has.
pub fn for_xterm_js() -> impl Strategy<Value = String> {
    let strings = "]0;one\x07|]2;two; é\x1b\\|]2;\x07|[22;0t|[22;1t|[22;2t|[23;0t|[23;2t|]8;;http://a\x07|\
                   ]8;id=x;http://b\x1b\\|]8;;\x07|]8;;\x1b\\";
    prop_oneof![
        8 => ascii(),
        5 => one_of(SCRIPTS),
        4 => one_of(EMOJI),
        28 => editing(),
        5 => sgr(),
        3 => modes("1|9|12|25|47|66|1000|1002|1003|1004|1006|1016|1047|2004|2026|2027|2027|1;7;25", "h|l"),
        2 => escapes(strings),
        1 => escapes("=|>|[6m|[ q|[1 q|[4 q|[5 q|(A|(K|*B|[b|[2b"),
        1 => passing(),
        // Under reverse wrap the two agree only just after a wrap.
        1 => Just("\x1b[?7;45h\x1b[r\x1b[999Cab\x08\x08\x1b[?45l".to_owned()),
    ]
}

/// A rectangle on a screen of 10x5. xterm's releases disagree about corners that are left out or lie beyond it.
fn corners() -> impl Strategy<Value = String> {
    (1..=4, 1..=7, 2..=5, 3..=10).prop_map(|(top, left, bottom, right)| format!("{top};{left};{bottom};{right}"))
}

/// Mostly what xterm.js lacks: side margins, rectangles, single shifts and saved modes.
pub fn for_xterm() -> impl Strategy<Value = String> {
    prop_oneof![
        14 => ascii(),
        28 => editing(),
        4 => csi(2, "s").prop_map(|margins| format!("\x1b[?69h{margins}")),
        1 => modes("69", "l"),
        1 => modes("7", "s").prop_map(|save| format!("{save}\x1b[?7l")),
        1 => Just("\x1b[?7s\x1b[?7h\x1b[?7r".to_owned()),
        2 => escapes("6|9|Nq|Ox"),
        2 => (corners(), one_of("$z|${")).prop_map(|(corners, name)| format!("\x1b[{corners}{name}")),
        1 => corners().prop_map(|corners| format!("\x1b[42;{corners}$x")),
        2 => (corners(), 1..=5, 1..=10).prop_map(|(corners, top, left)| format!("\x1b[{corners};1;{top};{left};1$v")),
    ]
}
