//! Writes the exported functions. Each wraps its raw arguments and hands them to the function behind it.

use ringmesh_mpi_table::{Chapter, Form, Function, Parameter, Visibility, is_handle};

use crate::{kinds, mpich};

pub fn render(chapters: &[Chapter]) -> String {
    chapters.iter().flat_map(|chapter| &chapter.functions).map(export).collect()
}

/// Both ABIs lead to one body. Its single values are the standard ABI's; `abi` says how to read the rest.
fn export(function: &Function) -> String {
    let declared = parameters(function).map(|parameter| format!("{}: {}", parameter.name, raw_type(parameter)));
    let declared: Vec<_> = declared.collect();
    let returns = base_type(function.returns.as_deref().unwrap_or("int"));
    let with_abi = join(declared.iter().cloned().chain(needs_abi(function).then(|| "abi: Abi".to_owned())));
    // Each ABI gets its own copy of a call that communicates, with no test of `abi` left in it.
    let inline = if function.form.is_some() || function.takes_call { "#[inline(always)] " } else { "" };
    let mut text =
        format!("{inline}unsafe fn body_{}({with_abi}) -> {returns} {{ {} }}\n", function.name, body(function));
    if function.visibility != Visibility::Mpich {
        let call = call_body(function, "Standard", |parameter| parameter.name.clone());
        text += &exported("mpi_abi", function, &format!("({}) -> {returns} {{ {call} }}", declared.join(", ")));
    }
    text + &mpich::export(function)
}

/// A function of `lib{library}.so`, under the name from which the install makes that library.
pub fn exported(library: &str, function: &Function, definition: &str) -> String {
    format!("#[unsafe(no_mangle)] unsafe extern \"C-unwind\" fn ringmesh_{library}__{}{definition}\n", function.name)
}

pub fn call_body(function: &Function, abi: &str, argument: impl Fn(&Parameter) -> String) -> String {
    let arguments = parameters(function).map(argument).chain(needs_abi(function).then(|| format!("Abi::{abi}")));
    format!("body_{}({})", function.name, join(arguments))
}

pub fn parameters(function: &Function) -> impl Iterator<Item = &Parameter> {
    function.parameters.iter().filter(|parameter| !parameter.is_ellipsis())
}

fn needs_abi(function: &Function) -> bool {
    let depends = |parameter: &Parameter| {
        parameter.base == "Status" || is_values(parameter) || callback_type(&parameter.base).is_some()
    };
    function.takes_abi || parameters(function).any(depends)
}

/// The Rust type that translates a parameter's values, if they differ between the ABIs.
pub fn translated(parameter: &Parameter) -> Option<String> {
    let integer = parameter.kind.filter(|kind| kind.has_constants());
    let integer = integer.map(|kind| format!("kind::{}", kinds::type_name(kind)));
    integer.or_else(|| is_handle(&parameter.base).then(|| format!("{}Kind", parameter.base)))
}

/// Whether it is an array that is translated as it is used, since only the function knows its length.
pub fn is_values(parameter: &Parameter) -> bool {
    !parameter.brackets.is_empty() && translated(parameter).is_some()
}

fn body(function: &Function) -> String {
    let (name, blame) = (&function.name, blame(function));
    let Some(implementation) = &function.implementation else {
        return format!("unsupported({name:?}, {blame})");
    };
    let call = format!("Call::named({name:?})");
    let own = function.parameters.iter().filter(|parameter| !parameter.is_ellipsis() && !parameter.of_form);
    let mut arguments: Vec<_> = own.map(|parameter| format!("{}.into()", wrap(parameter))).collect();
    if function.takes_call {
        arguments.push(call.clone());
    }
    if function.takes_width {
        arguments.push(if function.large { "Width::Large" } else { "Width::Int" }.to_owned());
    }
    if function.takes_abi {
        arguments.push("abi".to_owned());
    }
    if let Some(form) = function.form {
        let last = function.parameters.last().filter(|parameter| parameter.of_form).map(wrap);
        let mode = match form {
            Form::Blocking => "Blocking",
            Form::Immediate => "Immediate",
            Form::Persistent => "Persistent",
        };
        let target = last.as_deref().unwrap_or("StatusOut::IGNORED");
        arguments.push(format!("Form {{ call: {call}, mode: Mode::{mode}({target}) }}"));
    }
    let arguments = arguments.join(", ");
    let invocation = format!("{implementation}({arguments})");
    if function.returns.is_some() { invocation } else { format!("guarded({name:?}, {blame}, move || {invocation})") }
}

/// Whose error handler a failure goes to.
fn blame(function: &Function) -> String {
    if function.name.starts_with("MPI_T_") {
        return "Blame::Caller".to_owned();
    }
    if function.name.starts_with("MPI_File_") || function.name.starts_with("MPI_Register_datarep") {
        let file = function.parameters.iter().find(|parameter| parameter.base == "File" && parameter.depth() == 0);
        return format!("Blame::File({})", file.map_or("FILE_NULL", |file| &file.name));
    }
    let by_value = |base: &'static str| {
        let parameter =
            function.parameters.iter().find(|parameter| parameter.base == base && parameter.depth() == 0)?;
        Some(format!("Blame::{base}({})", parameter.name))
    };
    ["Comm", "Win", "Session", "Errhandler"]
        .into_iter()
        .find_map(by_value)
        .unwrap_or_else(|| "Blame::Nothing".to_owned())
}

pub fn base_type(base: &str) -> String {
    match base {
        "int" | "Fint" | "Status" | "T_cb_safety" | "T_source_order" => "i32".to_owned(),
        "Aint" | "Count" | "Offset" => "i64".to_owned(),
        "double" => "f64".to_owned(),
        "void" | "char" => "u8".to_owned(),
        "MPIX_Reservation" => "[u64; 6]".to_owned(),
        _ if is_handle(base) => format!("{base}Handle"),
        _ => "usize".to_owned(),
    }
}

fn callback_type(base: &str) -> Option<&'static str> {
    let kinds = [
        ("copy_attr_function", "CopyAttribute"),
        ("Copy_function", "CopyAttribute"),
        ("delete_attr_function", "DeleteAttribute"),
        ("Delete_function", "DeleteAttribute"),
        ("errhandler_function", "HandleError"),
        ("User_function", "Combine"),
        ("query_function", "QueryRequest"),
        ("free_function", "FreeRequest"),
        ("cancel_function", "CancelRequest"),
        ("Datarep_conversion_function", "ConvertData"),
        ("Datarep_extent_function", "FileExtent"),
    ];
    kinds.into_iter().find(|(part, _)| base.contains(part)).map(|(_, kind)| kind)
}

pub fn raw_type(parameter: &Parameter) -> String {
    if let Some(kind) = callback_type(&parameter.base) {
        return format!("Option<callback::{kind}>");
    }
    match parameter.depth() {
        0 => base_type(&parameter.base),
        1 if is_values(parameter) => "*mut u8".to_owned(),
        1 => format!("*mut {}", base_type(&parameter.base)),
        _ => "*mut *mut u8".to_owned(),
    }
}

/// The expression that makes a safe value of a raw argument.
fn wrap(parameter: &Parameter) -> String {
    let name = &parameter.name;
    if callback_type(&parameter.base).is_some() {
        return format!("Callback::new({name}, abi)");
    }
    if let Some(kind) = translated(parameter).filter(|_| is_values(parameter)) {
        return format!("Values::<{kind}>::new({name}, {name:?}, abi)");
    }
    if parameter.depth() == 0 {
        return name.clone();
    }
    let constructor = match parameter.base.as_str() {
        _ if parameter.depth() > 1 => "Strings::new",
        "Status" => return format!("StatusOut::new({name}, abi)"),
        "void" => "Address::new",
        "char" if parameter.constant => "Text::new",
        "char" => "TextOut::new",
        _ if parameter.constant => "Array::new",
        _ if parameter.nullable || !parameter.brackets.is_empty() => "ArrayOut::new",
        _ => return format!("out({name}, {name:?})?"),
    };
    format!("{constructor}({name}, {name:?})")
}

pub fn join(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}
