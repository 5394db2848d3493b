//! Declares, in Rust, the C functions and the constants that the bindings use.

use ringmesh_mpi_table::{Constant, Parameter, is_handle, sections};

use crate::procedures::procedures;
use crate::{Abi, join};

/// The library is compiled once for both ABIs, so it reads these from the front library that has loaded it.
const CONSTANTS: &str = "APPNUM BUFFER_AUTOMATIC CART COMBINER_NAMED COMM_SELF DATATYPE_NULL DIST_GRAPH ERR_BUFFER \
    ERR_COUNT ERR_IN_STATUS ERR_NO_MEM F_STATUS_SIZE GRAPH HOST IN_PLACE IO LASTUSEDCODE REQUEST_NULL STATUS_IGNORE \
    TAG_UB UNDEFINED UNIVERSE_SIZE UNWEIGHTED WEIGHTS_EMPTY WIN_BASE WIN_CREATE_FLAVOR WIN_DISP_UNIT WIN_MODEL \
    WIN_SIZE WTIME_IS_GLOBAL";

fn constants() -> impl Iterator<Item = Constant> {
    let all = sections().into_iter().flat_map(|section| section.constants);
    all.filter(|constant| CONSTANTS.split_whitespace().any(|name| name == constant.name))
}

/// The C definitions of [`CONSTANTS`]. Each fits an `int`, the special addresses included.
pub fn constant_definitions(abi: Abi) -> String {
    let definition = |constant: Constant| {
        // Where MPICH has a variable, such as MPI_UNWEIGHTED, ours holds the value of the standard ABI.
        let value = abi.value(&constant).unwrap_or(constant.standard());
        format!("const int ringmesh_fortran_{} = {value};\n", constant.name)
    };
    constants().map(definition).collect()
}

/// The text of `c.rs`.
pub fn rust_imports() -> String {
    let mut text = String::from("unsafe extern \"C\" {\n");
    for Constant { name, .. } in constants() {
        text += &format!("#[link_name = \"ringmesh_fortran_{name}\"] pub safe static {name}: i32;\n");
    }
    for function in procedures().into_iter().map(|procedure| procedure.function) {
        let parameters = function.parameters.iter().filter(|parameter| !parameter.is_ellipsis());
        let parameters = join(parameters.map(|parameter| format!("_: {}", rust_type(parameter))));
        let result = base_type(function.returns.as_deref().unwrap_or("int"));
        for prefix in ["", "P"] {
            text += &format!("pub fn {prefix}{}({parameters}) -> {result};\n", function.name);
        }
    }
    text + "}\n"
}

fn base_type(base: &str) -> &'static str {
    match base {
        "int" => "i32",
        "Aint" | "Count" | "Offset" => "i64",
        "double" => "f64",
        _ if is_handle(base) => "Handle",
        _ => "u8",
    }
}

fn rust_type(parameter: &Parameter) -> String {
    match parameter.depth() {
        _ if parameter.base.contains("_function") => "*const ()".to_owned(),
        0 => base_type(&parameter.base).to_owned(),
        1 => format!("*{} {}", if parameter.constant { "const" } else { "mut" }, base_type(&parameter.base)),
        _ => "*mut u8".to_owned(),
    }
}
