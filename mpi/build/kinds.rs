//! Writes the translation of each kind of handle and integer between the two ABIs.

use ringmesh_mpi_table::{Constant, HANDLES, Kind, Section, is_handle, kinds};

use crate::exports::base_type;

/// A value in the standard ABI, and in MPICH's.
type Pair = (i64, i64);

pub fn render(sections: &[Section]) -> String {
    let constants: Vec<_> = sections.iter().flat_map(|section| &section.constants).collect();
    let mut text: String = HANDLES.iter().map(|name| handle(name, &pairs(&constants, |c| c.c_type == *name))).collect();
    let to_mpich = arms(pairs(&constants, |constant| is_handle(&constant.c_type)).into_iter());
    text +=
        &format!("pub fn handle_to_mpich(value: usize) -> i32 {{ match value {{ {to_mpich} _ => value as i32 }} }}\n");
    for kind in kinds().iter().filter(|kind| kind.has_constants()) {
        // The codes from the last one upwards are shifted as a whole. See constants.txt for the other.
        let is_apart = |name: &str| ["ERR_LASTCODE", "ERR_PROC_ABORTED"].contains(&name);
        text += &integer(kind, pairs(&constants, |c| kind.has(&c.name) && !is_apart(&c.name)));
    }
    text
}

/// The Rust type that stands for a kind of integer.
pub fn type_name(kind: &Kind) -> String {
    kind.word.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

/// The type of a handle in MPICH's ABI, where only a file is a pointer.
pub fn mpich_type(handle: &str) -> &'static str {
    if handle == "File" { "i64" } else { "i32" }
}

/// Of synonyms in either ABI, only the first counts.
fn pairs(constants: &[&Constant], wanted: impl Fn(&Constant) -> bool) -> Vec<Pair> {
    let mut pairs = Vec::new();
    for constant in constants.iter().filter(|constant| wanted(constant)) {
        let mpich = constant.mpich.unwrap_or_else(|| panic!("mpich.txt lacks {}", constant.name));
        if !pairs.contains(&(constant.standard(), mpich)) {
            pairs.push((constant.standard(), mpich));
        }
    }
    pairs
}

/// The arms of a `match`. The first of several for one value wins.
fn arms(pairs: impl Iterator<Item = Pair>) -> String {
    let mut seen = Vec::new();
    let fresh = pairs.filter(|(from, _)| {
        let is_fresh = !seen.contains(from);
        seen.push(*from);
        is_fresh
    });
    fresh.map(|(from, to)| format!("{from} => {to}, ")).collect()
}

fn reversed(pairs: &[Pair]) -> impl Iterator<Item = Pair> {
    pairs.iter().map(|&(standard, mpich)| (mpich, standard))
}

fn implementation(name: &str, [value, mpich, unset]: [&str; 3], from_mpich: &str, to_mpich: &str) -> String {
    format!(
        "impl Translated for {name} {{
            type Value = {value};
            type Mpich = {mpich};
            const UNSET: {value} = {unset};
            #[inline(always)] fn from_mpich(value: {mpich}) -> {value} {{ {from_mpich} }}
            #[inline(always)] fn to_mpich(value: {value}) -> {mpich} {{ {to_mpich} }}
        }}\n"
    )
}

fn handle(name: &str, pairs: &[Pair]) -> String {
    let mpich = mpich_type(name);
    let to_mpich = format!("match value.value() {{ {} other => other as {mpich} }}", arms(pairs.iter().copied()));
    let types = [&format!("{name}Handle"), mpich, "Handle::new(usize::MAX)"];
    if name == "Datatype" {
        let list = format!("pub const DATATYPES: &[(i32, u32)] = &{:?};\n", reversed(pairs).collect::<Vec<_>>());
        return list + &implementation("DatatypeKind", types, "datatype_from_mpich(value)", &to_mpich);
    }
    let from_mpich = format!("Handle::new(match value {{ {} other => other as u32 as usize }})", arms(reversed(pairs)));
    implementation(&format!("{name}Kind"), types, &from_mpich, &to_mpich)
}

fn integer(kind: &Kind, mut pairs: Vec<Pair>) -> String {
    // A value that is a constant in only one ABI is paired with such a value of the other, so that it stays invalid.
    let only = |pairs: &[Pair]| {
        let mut values: Vec<_> = pairs.iter().map(|pair| pair.0).collect();
        values.retain(|value| pairs.iter().all(|pair| pair.1 != *value));
        values
    };
    let (only_standard, only_mpich) = (only(&pairs), only(&reversed(&pairs).collect::<Vec<_>>()));
    pairs.extend(only_mpich.into_iter().zip(only_standard));

    let body = |pairs: Vec<Pair>, shift: &str| {
        if kind.is_mask {
            let all = pairs.iter().fold(0, |all, (from, _)| all | from);
            let bits = pairs.iter().map(|(from, to)| format!(" | if value & {from} != 0 {{ {to} }} else {{ 0 }}"));
            return format!("value & !{all}{}", bits.collect::<String>());
        }
        let other = if kind.word == "error" { format!("shift_added_code(value, {shift})") } else { "value".to_owned() };
        format!("match value {{ {} _ => {other} }}", arms(pairs.into_iter()))
    };
    let (name, value) = (type_name(kind), base_type(kind.c_type));
    let from_mpich = body(reversed(&pairs).collect(), "FROM_MPICH_ERRORS");
    let types: [&str; 3] = [&value, &value, &format!("{value}::MIN")];
    format!("pub enum {name} {{}}\n{}", implementation(&name, types, &from_mpich, &body(pairs, "TO_MPICH_ERRORS")))
}
