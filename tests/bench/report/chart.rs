//! The headline figures as bars, in SVG.

use super::model::{Measured, Report, number};
use crate::figures::{Id, PTYKEEP};

const PANELS: [Id; 6] =
    [Id::EchoIdle, Id::EchoFlood, Id::AttachedColoured, Id::DetachedColoured, Id::Repaint, Id::History];
const WIDTH: usize = 390;
const LINE: usize = 18;
const LONGEST_BAR: f64 = 250.0;

pub fn chart(report: &Report) -> String {
    let shown = |figure: &&Measured| PANELS.contains(&figure.id) && !figure.subjects.is_empty();
    let figures: Vec<&Measured> = report.figures.iter().filter(shown).collect();
    let (mut body, mut top) = (String::new(), 0);
    for pair in figures.chunks(2) {
        for (column, figure) in pair.iter().enumerate() {
            body += &format!("<g transform='translate({} {top})'>\n{}</g>\n", column * WIDTH, panel(figure));
        }
        top += (pair.iter().map(|figure| figure.subjects.len()).max().unwrap_or(0) + 2) * LINE;
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{top}' viewBox='0 0 {0} {top}' \
             font-family='sans-serif' font-size='12' fill='#222'>\n<title>ptykeep beside other terminal keepers</title>\n\
             <rect width='100%' height='100%' fill='#fff'/>\n{body}</svg>\n",
        2 * WIDTH
    )
}

fn panel(figure: &Measured) -> String {
    let better = if figure.unit == "MB/s" { "more" } else { "less" };
    let mut svg = format!(
        "<text x='10' y='{LINE}'><tspan font-weight='bold'>{}</tspan> ({}; {better} is better)</text>\n",
        figure.title.trim_start_matches("memory of "),
        figure.unit
    );
    // One outlier is cut short, or it would flatten the rest.
    let mut medians: Vec<f64> = figure.subjects.iter().map(|subject| subject.median).collect();
    medians.sort_by(f64::total_cmp);
    let full = match medians[..] {
        [.., _, second, first] if first > 4.0 * second => 1.25 * second,
        _ => medians.last().copied().unwrap_or_default(),
    };
    for (place, subject) in figure.subjects.iter().enumerate() {
        let (y, length) = ((place + 2) * LINE, (subject.median / full.max(1e-9)).clamp(0.004, 1.0) * LONGEST_BAR);
        let colour = if subject.name == PTYKEEP { "#1b6ec2" } else { "#aab2bb" };
        svg += &format!("<text x='62' y='{y}' text-anchor='end'>{}</text>", subject.name);
        svg += &format!("<rect x='68' y='{}' width='{length:.1}' height='13' fill='{colour}'/>", y - 11);
        if subject.median > full {
            svg += &format!("<path d='M300 {} l6 -17' stroke='#fff' stroke-width='4'/>", y + 4);
        }
        svg += &format!("<text x='{:.1}' y='{y}'>{}</text>\n", 73.0 + length, number(subject.median));
    }
    svg
}
