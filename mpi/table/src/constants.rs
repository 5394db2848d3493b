//! Reads `constants.txt`, and MPICH's values from `mpich.txt`.

use crate::rows;

/// A titled part of the table.
pub struct Section {
    /// Its heading in the header.
    pub title: String,
    /// In the table's order.
    pub constants: Vec<Constant>,
    /// The standard ABI lacks these. Their `value` is one that only the library sees.
    pub mpich_only: bool,
}

/// One `NAME=VALUE`, with the type that stands above it.
#[derive(Clone)]
pub struct Constant {
    /// Without `MPI_`.
    pub c_type: String,
    /// Without `MPI_`.
    pub name: String,
    /// In the standard ABI, as a literal of C and Rust.
    pub value: String,
    /// In MPICH's ABI. `None` if MPICH lacks it, or if it is the address of a symbol there.
    pub mpich: Option<i64>,
}

impl Constant {
    /// The value in the standard ABI.
    pub fn standard(&self) -> i64 {
        number(&self.value)
    }
}

fn number(text: &str) -> i64 {
    let parsed = text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| i64::from_str_radix(digits, 16));
    parsed.unwrap_or_else(|_| panic!("{text} is not a number"))
}

fn pairs(row: &str) -> impl Iterator<Item = (&str, &str)> {
    row.split_whitespace().map(|pair| pair.split_once('=').unwrap_or_else(|| panic!("{pair} is not NAME=VALUE")))
}

/// The value of a constant in MPICH's ABI. A handle is the `int` that C sees, so it may be negative.
pub fn mpich_value(name: &str) -> Option<i64> {
    let (_, value) = rows(include_str!("../mpich.txt")).flat_map(pairs).find(|(known, _)| *known == name)?;
    Some(if value.starts_with("0x") { (number(value) as i32).into() } else { number(value) })
}

/// Every constant.
pub fn sections() -> Vec<Section> {
    let mut sections = Vec::new();
    let mut c_type = "";
    for row in rows(include_str!("../constants.txt")) {
        if let Some(heading) = row.strip_prefix("== ") {
            let title = heading.trim_end_matches(" +mpich");
            sections.push(Section { title: title.to_owned(), constants: Vec::new(), mpich_only: title != heading });
        } else if let Some(name) = row.strip_prefix("-- ") {
            c_type = name;
        } else {
            let section = sections.last_mut().expect("a title comes first");
            section.constants.extend(pairs(row).map(|(name, value)| Constant {
                c_type: c_type.to_owned(),
                name: name.to_owned(),
                value: value.to_owned(),
                mpich: mpich_value(name),
            }));
        }
    }
    sections
}
