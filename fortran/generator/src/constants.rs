//! Writes the named constants, and `mpif.h`.

use ringmesh_mpi_table::{Constant, Section, is_handle, sections};

use crate::Abi;

/// The predefined handles, with their values.
pub fn handles(abi: Abi) -> Vec<(Constant, i64)> {
    let all = sections().into_iter().flat_map(|section| section.constants);
    all.filter(|it| is_handle(&it.c_type)).filter_map(|it| abi.value(&it).map(|value| (it, value))).collect()
}

/// The constants of `mpi.h`, and those that MPI-3 removed, such as `MPI_UB`: old Fortran programs use them.
fn declared() -> impl Iterator<Item = Constant> {
    sections().into_iter().flat_map(|Section { constants, mpich_only, .. }| {
        constants.into_iter().filter(move |constant| !(mpich_only && constant.name.starts_with("MPIX_")))
    })
}

pub fn declared_handles() -> impl Iterator<Item = (Constant, i64)> {
    declared().filter(|constant| is_handle(&constant.c_type)).map(|constant| (constant.clone(), constant.standard()))
}

pub fn status_size(abi: Abi) -> i64 {
    let mut all = sections().into_iter().flat_map(|section| section.constants);
    all.find(|constant| constant.name == "F_STATUS_SIZE").and_then(|it| abi.value(&it)).expect("the table has it")
}

/// Valid in fixed and in free form. The kind is spelled out, so that `-fdefault-integer-8` does not change it.
fn parameter(kind: u8, name: &str, value: i64) -> String {
    let prefix = if name.starts_with("MPIX_") { "" } else { "MPI_" };
    format!("      INTEGER({kind}), PARAMETER :: {prefix}{name} = {value}\n")
}

/// The constants that are integers in every binding.
pub fn integers() -> String {
    let declaration = |constant: Constant| {
        let (name, value) = (constant.name.as_str(), constant.standard());
        Some(match (constant.c_type.as_str(), name.strip_prefix("F_")) {
            ("Offset", _) => parameter(8, name, value),
            ("int", Some("STATUS_SIZE")) => parameter(4, "STATUS_SIZE", value),
            ("int", Some(field)) => parameter(4, field, value + 1),
            // Fortran's strings have no terminator.
            ("int", None) if name.starts_with("MAX_") => parameter(4, name, value - 1),
            ("int", None) if !name.starts_with("T_") => parameter(4, name, value),
            _ => return None,
        })
    };
    let kinds = [("INTEGER_KIND", 4), ("ADDRESS_KIND", 8), ("COUNT_KIND", 8), ("OFFSET_KIND", 8)];
    kinds.into_iter().map(|(name, kind)| parameter(4, name, kind)).chain(declared().filter_map(declaration)).collect()
}

/// What `mpif.h` and `use mpi` have besides [`integers`].
pub fn legacy() -> String {
    let handles: String = declared_handles().map(|(constant, value)| parameter(4, &constant.name, value)).collect();
    handles + include_str!("../templates/legacy.f")
}

/// The text of `mpif.h`.
pub fn mpif_h() -> String {
    include_str!("../templates/mpif.h").replace("@CONSTANTS@\n", &(integers() + &legacy()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn mpif_h_suits_fixed_form() {
        for line in super::mpif_h().lines() {
            assert!(line.len() <= 72 && (line.starts_with('!') || line.starts_with("      ")), "{line}");
        }
    }
}
