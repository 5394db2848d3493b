//! Lists what a library that programs link must define: the many names of each procedure, and some data.

use ringmesh_mpi_table::HANDLES;

use crate::entries::Entry;
use crate::procedures::{Procedure, Type, procedures};
use crate::{Abi, constants, imports};

/// An exported name, and the entry point that it jumps to.
type Alias = (String, String);

/// Every function that a front library exports.
pub fn front_functions(abi: Abi) -> Vec<Alias> {
    let mut aliases: Vec<_> = procedures().iter().flat_map(|procedure| of_procedure(procedure, abi)).collect();
    let mut add = |names: Vec<String>, target: &str| {
        aliases.extend(names.into_iter().map(|name| (name, format!("ringmesh_fortran_{target}"))));
    };

    for (function, target) in
        [("dup_fn", "duplicate"), ("null_copy_fn", "null_copy"), ("null_delete_fn", "null_delete")]
    {
        add(spellings(&format!("mpi_{function}")), if target == "duplicate" { "duplicate_short" } else { target });
        for owner in ["comm", "type", "win"] {
            add(callback_names(&format!("mpi_{owner}_{function}")), target);
        }
    }
    for name in ["mpi_conversion_fn_null", "mpi_conversion_fn_null_c"] {
        add(callback_names(name), "nothing");
    }
    add(spellings("mpi_f_sync_reg"), "nothing");
    for name in ["mpi_status_f2f08", "mpi_status_f082f"] {
        add(spellings(name), "copy_status");
    }
    match abi {
        Abi::Standard => standard_helpers(add),
        Abi::Mpich => mpich_helpers(add),
    }
    aliases
}

/// The symbols that compilers make of an external name and of its `PMPI_` twin.
fn spellings(name: &str) -> Vec<String> {
    let of = |name: String| [format!("{name}_"), format!("{name}__"), name.to_uppercase(), name];
    [of(name.to_owned()), of(format!("p{name}"))].concat()
}

/// In MPICH's `mpi_f08` the predefined callbacks are module procedures.
fn callback_names(name: &str) -> Vec<String> {
    [spellings(name), vec![format!("__mpi_f08_callbacks_MOD_{name}")]].concat()
}

fn of_procedure(procedure: &Procedure, abi: Abi) -> Vec<Alias> {
    let name = procedure.function.name.to_lowercase();
    let mut aliases = Vec::new();
    let mut add = |names: Vec<String>, entry: Entry| {
        aliases.extend(names.into_iter().map(|name| (name, entry.symbol(procedure))));
    };
    if procedure.in_legacy {
        add(spellings(&name), Entry::Plain);
        if procedure.has(&Type::BasePointer) {
            add(spellings(&format!("{name}_cptr")), Entry::Plain);
        }
    }
    if abi == Abi::Standard && procedure.in_f08 && procedure.has(&Type::Buffer) && procedure.keeps_buffers() {
        add(["", "P"].map(|prefix| format!("{prefix}{}_f08ts", procedure.function.name)).to_vec(), Entry::Cfi);
    }
    let f08 = if procedure.differs_in_f08() { Entry::F08 } else { Entry::Plain };
    let sections = procedure.has(&Type::Buffer).then_some(("_f08ts", Entry::Gfortran));
    for (suffix, entry) in [("_f08", f08)].into_iter().chain(sections).filter(|_| procedure.in_f08) {
        if abi == Abi::Standard {
            add(spellings(&format!("{name}{suffix}")), entry);
            continue;
        }
        // MPICH 4.0 named the large-count forms differently. Its profiling names have an `r` after the prefix.
        let old = procedure.is_large().then(|| format!("{}{suffix}_large_", procedure.generic_name.to_lowercase()));
        for symbol in [format!("{name}{suffix}_")].into_iter().chain(old) {
            add(vec![format!("p{}", symbol.replacen('_', "r_", 1)), symbol], entry);
        }
    }
    aliases
}

/// What our own modules declare besides MPI's procedures.
fn standard_helpers(mut add: impl FnMut(Vec<String>, &str)) {
    add(spellings("mpi_sizeof"), "element_size");
    add(vec!["mpi_sizeof_cdesc".to_owned()], "element_size_cdesc");
    for handle in HANDLES.map(str::to_lowercase) {
        add(spellings(&format!("mpi_{handle}_eq")), "equal");
        add(spellings(&format!("mpi_{handle}_neq")), "unequal");
    }
}

/// The module procedures of MPICH 4 and 5 that programs may import.
fn mpich_helpers(mut add: impl FnMut(Vec<String>, &str)) {
    let in_module =
        |module: &str, names: &[String]| names.iter().map(|name| format!("__{module}_MOD_{name}")).collect();
    for handle in HANDLES.map(str::to_lowercase) {
        for (operator, target) in [("eq", "equal"), ("neq", "unequal")] {
            add(in_module("mpi_constants", &[format!("{handle}{operator}")]), target);
            let operands = [operator.to_owned(), format!("f08_{operator}_f"), format!("f_{operator}_f08")];
            add(in_module("mpi_f08_types", &operands.map(|operands| format!("mpi_{handle}_{operands}"))), target);
        }
    }
    let conversions =
        ["f2f08", "f082f", "c2f08", "f082c"].map(|it| [format!("mpi_status_{it}"), format!("pmpi_status_{it}")]);
    add(in_module("mpi_f08_types", &conversions.concat()), "copy_status");

    // MPI_Sizeof has a procedure for each type: its size, its names in module mpi, and those in mpi_f08.
    let sizes = [
        (1, "ch ch1 i1", "character xint8"),
        (2, "i2", "xint16"),
        (4, "i i4 l l4 r r4", "logical xint32 xreal32"),
        (8, "cx cx8 d i8 r8", "xcomplex32 xint64 xreal64"),
        (16, "cx16", "xcomplex64 xreal128"),
        (32, "", "xcomplex128"),
    ];
    for (bytes, legacy, f08) in sizes {
        let legacy =
            legacy.split_whitespace().flat_map(|kind| ["", "v"].map(|rank| format!("mpi_sizeof_{kind}{rank}")));
        add(in_module("mpi_sizeofs", &legacy.collect::<Vec<_>>()), &format!("size_{bytes}"));
        let f08: Vec<_> = f08.split(' ').map(|kind| format!("mpi_sizeof_{kind}")).collect();
        add(in_module("mpi_f08_types", &f08), &format!("size_{bytes}"));
    }

    let nothing = ["mpirinitf_", "mpirinitc_", "mpi_f_sync_reg_f08ts_", "pmpir_f_sync_reg_f08ts_"];
    add(nothing.map(str::to_owned).to_vec(), "nothing");
    for name in ["cuda", "hip", "ze"].map(|api| format!("mpix_query_{api}_support")) {
        add([spellings(&name), vec![format!("{name}_f08_")]].concat(), "no_gpu_support");
    }
}

/// The C source of the data that a front library defines.
pub fn front_data(abi: Abi) -> String {
    let (status_size, is_mpich) = (constants::status_size(abi), u8::from(abi == Abi::Mpich));
    let mut text = format!("#define STATUS_SIZE {status_size}\n#define MPICH {is_mpich}\n");
    text += include_str!("../templates/front.c");
    text += &imports::constant_definitions(abi);
    for (constant, value) in constants::handles(abi) {
        let name = ringmesh_mpi_table::c_name(&constant.name).to_lowercase();
        text += &format!("const int __mpi_f08_compile_constants_MOD_{name} = {value};\n");
    }
    let modules: &[_] = if abi == Abi::Mpich { &["mpi_f08_types", "mpi_constants"] } else { &["mpi_f08_types"] };
    for module in modules {
        for (name, size) in HANDLES.map(|handle| (handle, 1)).into_iter().chain([("Status", status_size)]) {
            text += &format!("DERIVED_TYPE({module}, Mpi_{}, {size})\n", name.to_lowercase());
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_procedure_of_the_modules_is_exported() {
        let exported: HashSet<_> = front_functions(Abi::Standard).into_iter().map(|(name, _)| name).collect();
        let source = crate::modules();
        let symbol = |line: &str| {
            if let Some((_, label)) = line.split_once(") BIND(C, NAME='") {
                return Some(label.split_once('\'')?.0.to_owned());
            }
            let (_, rest) = line.split_once("SUBROUTINE ").or_else(|| line.split_once("FUNCTION "))?;
            Some(rest.split_once('(')?.0.to_lowercase() + "_")
        };
        let names: Vec<_> = source.lines().filter_map(symbol).filter(|name| !name.contains("_function")).collect();
        assert!(names.len() > 2000);
        assert_eq!(names.iter().find(|name| !exported.contains(*name)), None);
    }
}
