//! Printing a datatype: as a tree of constructors, and as a map of bytes.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use crate::typemap::{Axis, PerBlock, Shape};
use crate::{Basic, Datatype};

/// Limits that keep the text readable, however large the type is.
const MOST_BLOCKS: usize = 12;
const MOST_LINES: usize = 200;
const MOST_ENTRIES: usize = 1024;
const MOST_ROWS: usize = 32;

const ROW: usize = 64;
/// The letter of each basic type, in the order of their codes; mostly those of Python's `struct`.
const LETTERS: &[u8; Basic::COUNT] = b"x?bBhHiIqQoOeEfdgFDG";

/// A tree with one line for each constructor. Displacements and strides are in bytes.
impl fmt::Display for Datatype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Tree { out: f, lines: 1 }.node(self, "")
    }
}

struct Tree<'a, 'b> {
    out: &'a mut fmt::Formatter<'b>,
    lines: usize,
}

impl Tree<'_, '_> {
    fn node(&mut self, datatype: &Datatype, indent: &str) -> fmt::Result {
        let node = &datatype.0;
        self.out.write_str(node.name)?;
        let (what, body) = match &node.shape {
            Shape::Basic(_) => return Ok(()),
            // A Rust struct is its fields, resized to its size: one line says both.
            Shape::Resized { of, .. } if node.name != "resized" => (String::new(), &of.0),
            shape => (arguments(shape), node),
        };
        write!(self.out, "{what} (size {}, extent {}", datatype.size(), datatype.extent())?;
        if datatype.lower_bound() != 0 {
            write!(self.out, ", lower bound {}", datatype.lower_bound())?;
        }
        self.out.write_char(')')?;
        let children = body.shape.children();
        for (index, child) in children.iter().enumerate() {
            if self.lines >= MOST_LINES || (index == MOST_BLOCKS && body.fields.is_empty()) {
                return write!(self.out, "\n{indent}└─ … {} more", children.len() - index);
            }
            let (branch, below) = if index + 1 == children.len() { ("└─", "   ") } else { ("├─", "│  ") };
            write!(self.out, "\n{indent}{branch} ")?;
            if let Shape::Blocks { displacements, lengths, types: PerBlock::Each(_) } = &body.shape {
                match body.fields.get(index) {
                    Some(field) => write!(self.out, "{field} at {}: ", displacements[index])?,
                    None => write!(self.out, "{} at {}: ", lengths.get(index), displacements[index])?,
                }
            }
            self.lines += 1;
            self.node(child, &format!("{indent}{below}"))?;
        }
        Ok(())
    }
}

fn arguments(shape: &Shape) -> String {
    match shape {
        Shape::Strided { count: 1, length, .. } => format!(": {length} in a row"),
        Shape::Strided { count, length, stride, .. } => format!(": {count} blocks of {length}, {stride} bytes apart"),
        Shape::Blocks { displacements, lengths, types: PerBlock::Same(_) } if !displacements.is_empty() => {
            let shown = displacements.iter().enumerate().take(MOST_BLOCKS);
            let mut blocks: Vec<_> = shown.map(|(block, at)| format!("{} at {at}", lengths.get(block))).collect();
            if displacements.len() > MOST_BLOCKS {
                blocks.push(format!("… {} more", displacements.len() - MOST_BLOCKS));
            }
            format!(": {}", blocks.join(", "))
        }
        Shape::Grid { axes, .. } => {
            let list = |show: fn(&Axis) -> String| axes.iter().rev().map(show).collect::<Vec<_>>().join(", ");
            format!(": [{}] of row-major [{}]", list(indices), list(|axis| axis.size.to_string()))
        }
        _ => String::new(),
    }
}

fn indices(&Axis { start, count, block, period, .. }: &Axis) -> String {
    if count <= block || block == period {
        format!("{start}..{}", start + count)
    } else {
        format!("{block} of every {period} from {start}")
    }
}

impl Datatype {
    /// A picture of the bytes of `count` elements, 64 to a row, with a legend.
    ///
    /// A letter starts an entry and `-` continues it, `.` is a gap, and `#` is named more than once.
    /// A large type is cut short, with a line that says so.
    pub fn byte_map(&self, count: usize) -> String {
        let size = self.size().saturating_mul(count);
        let (mut rows, mut legend) = (BTreeMap::new(), Vec::new());
        let (mut packed, mut entries) = (0, 0);
        while packed < size && entries < MOST_ENTRIES && rows.len() < MOST_ROWS {
            let basic = self.basic_at(packed);
            let mut mark = LETTERS[basic as usize];
            self.for_each_run(packed, basic.size(), |at, len| {
                for byte in (0..len).map(|index| at.wrapping_add_unsigned(index)) {
                    let row = rows.entry(byte.div_euclid(ROW as isize)).or_insert([b'.'; ROW]);
                    let cell = &mut row[byte.rem_euclid(ROW as isize) as usize];
                    (*cell, mark) = (if *cell == b'.' { mark } else { b'#' }, b'-');
                }
                true
            });
            let entry = format!("{} {basic}", char::from(LETTERS[basic as usize]));
            if !legend.contains(&entry) {
                legend.push(entry);
            }
            (packed, entries) = (packed + basic.size(), entries + 1);
        }
        let mut lines = draw(&rows);
        if packed < size {
            lines.push(format!("… and {} more bytes of data", size - packed));
        }
        legend.push(". gap".into());
        legend.extend(rows.values().any(|row| row.contains(&b'#')).then(|| "# named twice".into()));
        lines.push(if size == 0 { "no data".into() } else { legend.join(", ") });
        lines.join("\n")
    }
}

fn draw(rows: &BTreeMap<isize, [u8; ROW]>) -> Vec<String> {
    let label = |row: &isize| (row * ROW as isize).to_string();
    let width = rows.keys().map(|row| label(row).len()).max().unwrap_or(0);
    let mut lines = Vec::new();
    for (row, cells) in rows {
        if !lines.is_empty() && !rows.contains_key(&(row - 1)) {
            lines.push(format!("{:>width$}", "⋮"));
        }
        let words: Vec<_> = cells.chunks(8).map(String::from_utf8_lossy).collect();
        lines.push(format!("{:>width$}  {}", label(row), words.join(" ")));
    }
    lines
}
