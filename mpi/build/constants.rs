//! Writes the Rust side of the constants.

use ringmesh_mpi_table::{Constant, Section, c_name, is_handle};

pub fn render_rust(sections: &[Section]) -> String {
    let (mut items, mut handles, mut errors) = (String::new(), String::new(), String::new());
    for Constant { c_type, name, value, mpich } in sections.iter().flat_map(|section| &section.constants) {
        let entry = format!("({value}, {:?}), ", c_name(name));
        if is_handle(c_type) {
            let name = name.strip_prefix('2').map_or(name.clone(), |member| format!("TWO_{member}"));
            items += &format!("pub const {name}: super::{c_type}Handle = super::Handle::new({value});\n");
            handles += &entry;
        } else if c_type.contains('*') {
            items += &format!("pub const {name}: usize = {value};\n");
        } else if c_type == "Offset" {
            items += &format!("pub const {name}: i64 = {value};\n");
        } else if c_type == "int" {
            items += &format!("pub const {name}: i32 = {value};\n");
            if let Some(mpich) = mpich.filter(|_| name.starts_with("MAX_")) {
                items += &format!(
                    "impl super::Abi {{ pub fn {}(self) -> usize {{ [{value}, {mpich}][self as usize] }} }}\n",
                    name.to_lowercase()
                );
            }
            if let Some(mpich) = mpich.filter(|_| name == "ERR_LASTCODE") {
                items += &format!("pub const MPICH_{name}: i32 = {mpich};\n");
            }
            if name == "SUCCESS" || ["ERR_", "T_ERR_", "MPIX_ERR_"].iter().any(|start| name.starts_with(start)) {
                errors += &entry;
            }
        }
    }
    format!(
        "{items}pub const HANDLE_NAMES: &[(usize, &str)] = &[{handles}];\n\
         pub const ERROR_NAMES: &[(i32, &str)] = &[{errors}];\n"
    )
}
