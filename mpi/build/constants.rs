//! Reads `table/constants.txt` and writes its Rust side.

use crate::{c_name, is_handle, rows};

/// A titled part of the table.
pub struct Section {
    pub title: String,
    pub constants: Vec<Constant>,
}

/// One `NAME=VALUE`, with the type that stands above it.
pub struct Constant {
    pub c_type: String,
    pub name: String,
    pub value: String,
}

pub fn parse(table: &str) -> Vec<Section> {
    let mut sections = Vec::new();
    let mut c_type = "";
    for row in rows(table) {
        if let Some(title) = row.strip_prefix("== ") {
            sections.push(Section { title: title.to_owned(), constants: Vec::new() });
        } else if let Some(name) = row.strip_prefix("-- ") {
            c_type = name;
        } else {
            let section = sections.last_mut().expect("a title comes first");
            section.constants.extend(row.split_whitespace().map(|pair| {
                let (name, value) = pair.split_once('=').unwrap_or_else(|| panic!("{pair} is not NAME=VALUE"));
                Constant { c_type: c_type.to_owned(), name: name.to_owned(), value: value.to_owned() }
            }));
        }
    }
    sections
}

pub fn render_rust(sections: &[Section]) -> String {
    let (mut items, mut handles, mut errors) = (String::new(), String::new(), String::new());
    for Constant { c_type, name, value } in sections.iter().flat_map(|section| &section.constants) {
        let entry = format!("({value}, {:?}), ", c_name(name));
        if is_handle(c_type) {
            let name = name.strip_prefix('2').map_or(name.clone(), |member| format!("TWO_{member}"));
            items += &format!("pub const {name}: super::{c_type}Handle = super::Handle::new({value});\n");
            handles += &entry;
        } else if c_type.contains('*') {
            items += &format!("pub const {name}: usize = {value};\n");
        } else if c_type == "int" {
            items += &format!("pub const {name}: i32 = {value};\n");
            if name == "SUCCESS" || name.starts_with("ERR_") {
                errors += &entry;
            }
        }
    }
    format!(
        "{items}pub const HANDLE_NAMES: &[(usize, &str)] = &[{handles}];\n\
         pub const ERROR_NAMES: &[(i32, &str)] = &[{errors}];\n"
    )
}
