//! The SVG chart: eddyline against the best peer, one bar a case, on a logarithmic scale.

use super::{Row, Spread};

// The chart has no background, so these have to stand out from both white and near-black.
const INK: &str = "#7a7f87";
const AHEAD: &str = "#2f81f7";
const BEHIND: &str = "#d9730d";

const TICKS: [f64; 7] = [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0];
// In pixels.
const WIDTH: usize = 780;
const AXIS_LEFT: f64 = 150.0;
const DOUBLING: f64 = 72.0;
const LABEL_LEFT: usize = 600;
const TOP: usize = 58;
const ROW_HEIGHT: usize = 20;

pub fn render(rows: &[Row]) -> String {
    let bars: Vec<_> =
        rows.iter().filter_map(|row| Some((row.case.name, row.against_best_peer()?))).collect();
    let height = TOP + ROW_HEIGHT * bars.len();
    let title = "eddyline against the best peer: median and range, further right is better";
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{WIDTH}' viewBox='0 0 {WIDTH} {height}' \
         role='img' font-family='sans-serif' font-size='13' fill='{INK}'>\n\
         <title>{title}</title><text x='8' y='16' font-weight='bold'>{title}</text>\n"
    );
    svg.extend(TICKS.map(|ratio| grid_line(ratio, height)));
    for (index, (case, (peer, advantage))) in bars.into_iter().enumerate() {
        svg += &bar(TOP + ROW_HEIGHT * index, case, peer, advantage);
    }
    svg + "</svg>\n"
}

/// A ratio that is off the scale is drawn at its end.
fn position(ratio: f64) -> f64 {
    let (least, most) = (TICKS[0], TICKS[TICKS.len() - 1]);
    (AXIS_LEFT + DOUBLING * (ratio.clamp(least, most) / least).log2()).round()
}

fn grid_line(ratio: f64, bottom: usize) -> String {
    let (x, opacity) = (position(ratio), if ratio == 1.0 { 1.0 } else { 0.3 });
    format!(
        "<text x='{x}' y='38' text-anchor='middle'>{ratio}×</text>\
         <path d='M{x} 44V{bottom}' stroke='{INK}' opacity='{opacity}'/>\n"
    )
}

fn bar(y: usize, case: &str, peer: &str, Spread { low, median, high }: Spread) -> String {
    let colour = if median < 1.0 { BEHIND } else { AHEAD };
    let [level, end, low, high] = [1.0, median, low, high].map(position);
    format!(
        "<g transform='translate(0 {y})'><text x='8' y='4'>{case}</text>\
         <path d='M{level} 0H{end}' stroke='{colour}' stroke-width='12'/>\
         <path d='M{low} -4v8m0 -4H{high}m0 -4v8' stroke='{INK}' stroke-width='1.5'/>\
         <text x='{LABEL_LEFT}' y='4'>{median:.2}× {peer}</text></g>\n"
    )
}
