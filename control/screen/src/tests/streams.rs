//! Generated output that uses everything a screen keeps.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

#[derive(Clone)]
pub enum Step {
    Output(Vec<u8>),
    Resize(Size),
    Restart,
}

impl Step {
    pub fn apply(&self, screen: &mut Screen) {
        match self {
            Step::Output(bytes) => feed(screen, bytes),
            Step::Resize(size) => screen.terminal.resize(*size),
            Step::Restart => {
                screen.gap();
                screen.terminal.restart();
            }
        }
    }
}

impl std::fmt::Debug for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Step::Output(bytes) => write!(f, "b\"{}\"", bytes.escape_ascii()),
            Step::Resize(size) => write!(f, "resize to {size}"),
            Step::Restart => write!(f, "restart"),
        }
    }
}

pub fn sizes() -> impl Strategy<Value = Size> {
    (2..14u16, 1..7u16).prop_map(|(cols, rows)| size(cols, rows))
}

pub fn steps(most: usize) -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        60 => output().prop_map(|text| Step::Output(text.into_bytes())),
        2 => vec(any::<u8>(), 1..5).prop_map(Step::Output),
        3 => sizes().prop_map(Step::Resize),
        1 => Just(Step::Restart),
    ];
    vec(step, 0..most)
}

pub fn one_of(choices: &'static str) -> impl Strategy<Value = String> {
    select(choices.split('|').collect::<Vec<_>>()).prop_map(str::to_owned)
}

pub fn text() -> impl Strategy<Value = String> {
    let words = "a|q|#|xyz|lorem ipsum| |   |é|漢|字字|😀|\u{301}|e\u{308}|\u{200d}|\u{17d8}|🏽|❤|\u{fe0f}|🇩|বা|\u{600}";
    vec(one_of(words), 1..6).prop_map(|words| words.concat())
}

pub fn sgr() -> impl Strategy<Value = String> {
    let param = one_of(
        "|0|1|2|3|4|4:3|4:0|5|7|8|9|21|22|23|24|25|27|28|29|31|39|42|44|49|53|55|95|103|38;5;1|48;5;200|38;2;1;20;255|\
         48:2::9:8:7|58:5:3|58;2;4;5;6|59|38;5;300",
    );
    vec(param, 1..4).prop_map(|params| format!("\x1b[{}m", params.join(";")))
}

fn output() -> impl Strategy<Value = String> {
    let modes = "1|5|6|7|9|12|25|47|66|1000|1002|1003|1004|1005|1006|1007|1015|1047|1048|1049|1049|2004|2026|2031|\
                 45|1045|69|69|2027|2027";
    let commands = "@|A|B|C|D|E|F|G|I|J|K|L|M|P|S|T|X|Z|b|d|g|s|u| q|a|e| @| A|'}|'~|\"q|*x|#{|#}";
    let strings = "2;one|0;two; é|2;|8;;http://a|8;id=x;http://b|8;;|8;;|4;1;#123456|4;2;rgb:1/2/3;3;red|10;#fff;#000|\
                   12;blue|104|104;1|110|111|112|11;?|52;c;aGk=|9;done|133;A|133;A;k=s|133;B|133;C|133;D;1|7;file:///a|\
                   9;4;1;50|9;4;2|9;4;0|66;w=2;日|66;w=1;日本|66;s=2;a❤\u{fe0f}|66;w=3;\u{301}abcd";
    let others = "7|8|D|E|H|M|=|>|(0|(B|)0|)B|[4h|[4l|[20h|[20l|[22;0t|[23;0t|[>4;2m|[>4m|[6n|[c|[r|[2\n;3H|[1;\x18|\
                  P$qm\x1b\\|_Gi=1\x1b\\|6|9|N|O|n|o|*0|+0|kname\x1b\\|[?J|[?1K|[?2J|[2J|[2J";
    prop_oneof![
        12 => text(),
        6 => one_of("\r\n|\r\n|\r\n|\n|\r|\t|\x08|\x07|\x0e|\x0f"),
        4 => sgr(),
        6 => (one_of("|0|1|2|3|9|999"), one_of(commands)).prop_map(|(count, name)| format!("\x1b[{count}{name}")),
        3 => (0..8, 0..15, one_of("H|H|r|s")).prop_map(|(a, b, name)| format!("\x1b[{a};{b}{name}")),
        4 => (one_of(modes), one_of("h|h|h|l|l|s|r")).prop_map(|(mode, name)| format!("\x1b[?{mode}{name}")),
        1 => (vec(0..8, 7), one_of("z|{|v|r|t")).prop_map(|(numbers, name)| {
            format!("\x1b[{}${name}", numbers.iter().map(i32::to_string).collect::<Vec<_>>().join(";"))
        }),
        1 => one_of("\x1b[?69h\x1b[2;5s|\x1b[?69h\x1b[3s|\x1b[?2027h|\x1b[113;2;2;3;9$x"),
        1 => (one_of(">|>|<|="), 0..4, 1..4).prop_map(|(kind, a, b)| format!("\x1b[{kind}{a};{b}u")),
        2 => (one_of(strings), one_of("\x07|\x1b\\")).prop_map(|(body, end)| format!("\x1b]{body}{end}")),
        4 => one_of(others).prop_map(|rest| format!("\x1b{rest}")),
        1 => one_of("\x1bc|\x1b[!p|\x1b#8|a\x1b[3b|漢\x1b[2b"),
    ]
}
