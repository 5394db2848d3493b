//! Bus bandwidth against size, as an SVG chart with a line for each collective, type and op.

use super::case::name_of;
use super::{Row, in_units};

const LEFT: f64 = 70.0;
const TOP: f64 = 70.0;
const WIDTH: f64 = 640.0;
const HEIGHT: f64 = 340.0;
const LEGEND_WIDTH: f64 = 240.0;
const LEGEND_LINE: f64 = 20.0;
/// Okabe and Ito's colours, which colour-blind readers can tell apart. Dashes tell further lines apart.
const COLOURS: [&str; 7] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"];
const DASHES: [&str; 4] = ["none", "7 3", "2 3", "9 3 2 3"];

/// Sizes run from `2^first` to `2^last` bytes, and bandwidth from 0 to `lines` times `step`.
struct Axes {
    first: u32,
    last: u32,
    step: f64,
    lines: u32,
}

impl Axes {
    fn around(rows: &[&Row]) -> Self {
        let sizes = || rows.iter().map(|row| row.bytes);
        let first = sizes().min().unwrap_or(1).ilog2();
        let last = sizes().max().unwrap_or(1).next_power_of_two().ilog2().max(first + 1);
        let peak = rows.iter().map(|row| bandwidth(row)).fold(1e-6, f64::max);
        let decade = 10f64.powf((peak / 6.0).log10().floor());
        let step = [1.0, 2.0, 5.0].map(|digit| digit * decade).into_iter().find(|step| peak / step <= 6.0);
        let step = step.unwrap_or(10.0 * decade);
        Self { first, last, step, lines: (peak / step).ceil() as u32 }
    }

    fn x(&self, bytes: usize) -> f64 {
        LEFT + WIDTH * ((bytes as f64).log2() - f64::from(self.first)) / f64::from(self.last - self.first)
    }

    fn y(&self, bandwidth: f64) -> f64 {
        TOP + HEIGHT * (1.0 - bandwidth / self.step / f64::from(self.lines))
    }

    fn draw(&self) -> String {
        let (right, bottom) = (LEFT + WIDTH, TOP + HEIGHT);
        let decimals = (-self.step.log10().floor()).max(0.0) as usize;
        let mut svg = String::new();
        for value in (0..=self.lines).map(|line| f64::from(line) * self.step) {
            let (y, colour) = (self.y(value), if value == 0.0 { "#555" } else { "#e2e2e2" });
            svg += &format!("<path d='M{LEFT} {y:.1}H{right}' stroke='{colour}'/>\n");
            svg += &text(LEFT - 8.0, y + 4.0, "text-anchor='end'", &format!("{value:.decimals$}"));
        }
        let powers_per_label = (self.last - self.first).div_ceil(9);
        for power in (self.first..=self.last).filter(|power| (self.last - power).is_multiple_of(powers_per_label)) {
            let x = self.x(1 << power);
            svg += &format!("<path d='M{x:.1} {bottom}v5' stroke='#555'/>\n");
            svg += &text(x, bottom + 20.0, "text-anchor='middle'", &in_units(1 << power));
        }
        svg += &text(LEFT + WIDTH / 2.0, bottom + 44.0, "text-anchor='middle'", "Size");
        svg + &text(-TOP - HEIGHT / 2.0, 20.0, "text-anchor='middle' transform='rotate(-90)'", "Bus bandwidth (GB/s)")
    }
}

/// Out of place, where the collective has that form.
fn bandwidth(row: &Row) -> f64 {
    row.timings().next().map_or(0.0, |timing| timing.busbw_gb_s)
}

fn label(row: &Row) -> String {
    let words = [Some(name_of(&row.collective)), row.element.as_ref().map(name_of), row.op.as_ref().map(name_of)];
    Vec::from_iter(words.into_iter().flatten()).join(" ")
}

fn text(x: f64, y: f64, attributes: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x='{x:.1}' y='{y:.1}' {attributes}>{words}</text>\n")
}

pub(super) fn draw(job: &str, rows: &[Row]) -> String {
    let rows: Vec<&Row> = rows.iter().filter(|row| row.bytes > 0).collect();
    let series: Vec<&[&Row]> = rows.chunk_by(|a, b| label(a) == label(b)).collect();
    let axes = Axes::around(&rows);
    let width = LEFT + WIDTH + LEGEND_WIDTH;
    let height = TOP + (HEIGHT + 60.0).max(LEGEND_LINE * (series.len() + 1) as f64);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' viewBox='0 0 {width} {height}' \
         font-family='sans-serif' font-size='13' fill='#222'>\n<rect width='100%' height='100%' fill='#fff'/>\n"
    );
    svg += &text(LEFT, 28.0, "font-size='17' font-weight='bold'", "ringmesh bench: bus bandwidth by size");
    svg += &text(LEFT, 48.0, "fill='#555'", job);
    svg += &axes.draw();
    for (number, line) in series.iter().enumerate() {
        let (colour, dashes) = (COLOURS[number % COLOURS.len()], DASHES[number / COLOURS.len() % DASHES.len()]);
        let stroke = format!("fill='none' stroke='{colour}' stroke-width='2' stroke-dasharray='{dashes}'");
        let mut points = String::new();
        for row in *line {
            let (x, y) = (axes.x(row.bytes), axes.y(bandwidth(row)));
            let hint = format!("{}, {}: {:.2} GB/s", label(row), in_units(row.bytes), bandwidth(row));
            points += &format!("{x:.1},{y:.1} ");
            svg += &format!("<circle cx='{x:.1}' cy='{y:.1}' r='2.5' fill='{colour}'><title>{hint}</title></circle>\n");
        }
        let (x, y) = (LEFT + WIDTH + 20.0, TOP + LEGEND_LINE * number as f64);
        svg += &format!("<polyline points='{}' {stroke}/>\n<path d='M{x} {y}h28' {stroke}/>\n", points.trim_end());
        svg += &text(x + 36.0, y + 4.0, "", &label(line[0]));
    }
    svg + "</svg>\n"
}
