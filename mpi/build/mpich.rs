//! Writes the functions of MPICH's ABI. Each translates its single values, and calls the body that both ABIs share.

use ringmesh_mpi_table::{Function, Parameter, is_handle};

use crate::exports::{base_type, call_body, exported, is_values, join, parameters, raw_type, translated};
use crate::kinds::mpich_type;

pub fn export(function: &Function) -> String {
    let declared = join(parameters(function).map(|parameter| format!("{}: {}", parameter.name, own_type(parameter))));
    let stand_ins: String = parameters(function).filter_map(stand_in).collect();
    let call = call_body(function, "Mpich", argument);
    let (returns, mut result) = match function.returns.as_deref() {
        None => {
            ("i32".to_owned(), format!("match {call} {{ SUCCESS => SUCCESS, code => kind::Error::to_mpich(code) }}"))
        }
        Some(base) if is_handle(base) => (mpich_type(base).to_owned(), format!("{base}Kind::to_mpich({call})")),
        Some(base) => (base_type(base), call),
    };
    // Detaching a buffer returns the address that was attached, which may be a special one.
    if parameters(function).any(|parameter| parameter.name == "buffer_addr") {
        result = format!(
            "let code = {result}; let address = buffer_addr.cast::<*mut u8>();
             if code == SUCCESS {{ *address = swap_special_address(*address); }} code"
        );
    }
    exported("mpi", function, &format!("({declared}) -> {returns} {{ {stand_ins}{result} }}"))
}

fn own_type(parameter: &Parameter) -> String {
    match parameter.depth() {
        0 if is_handle(&parameter.base) => mpich_type(&parameter.base).to_owned(),
        1 if is_handle(&parameter.base) && !is_values(parameter) => format!("*mut {}", mpich_type(&parameter.base)),
        _ => raw_type(parameter),
    }
}

fn stand_in(parameter: &Parameter) -> Option<String> {
    let kind = translated(parameter).filter(|_| parameter.depth() == 1 && !is_values(parameter))?;
    let intent = if parameter.inout { "inout" } else { "output" };
    Some(format!("let mut {name} = StandIn::<{kind}>::{intent}({name}); ", name = parameter.name))
}

fn argument(parameter: &Parameter) -> String {
    let name = &parameter.name;
    match translated(parameter) {
        Some(kind) if parameter.depth() == 0 => format!("{kind}::from_mpich({name})"),
        Some(_) if !is_values(parameter) => format!("{name}.pointer()"),
        // Other untyped pointers are attributes and the like, in which no value is special.
        None if parameter.base == "void" && name.contains("buf") => format!("swap_special_address({name})"),
        _ => name.clone(),
    }
}
