//! Writes the exported functions. Each wraps its raw arguments and hands them to the function behind it.

use ringmesh_mpi_table::{Chapter, Form, Function, Parameter, is_handle};

pub fn render(chapters: &[Chapter]) -> String {
    chapters.iter().flat_map(|chapter| &chapter.functions).map(export).collect()
}

/// Both names lead to one private body, so that a profiler which replaces one never sees a call of ours.
fn export(function: &Function) -> String {
    let name = &function.name;
    let parameters = function.parameters.iter().filter(|parameter| !parameter.is_ellipsis());
    let declared = join(parameters.clone().map(|parameter| format!("{}: {}", parameter.name, raw_type(parameter))));
    let passed = join(parameters.map(|parameter| parameter.name.clone()));
    let signature = format!("({declared}) -> {}", base_type(function.returns.as_deref().unwrap_or("int")));
    let mut text = format!("unsafe extern \"C-unwind\" fn body_{name}{signature} {{ {} }}\n", body(function));
    for prefix in ["", "P"] {
        text += &format!(
            "#[unsafe(no_mangle)] unsafe extern \"C-unwind\" fn {prefix}{name}{signature} {{ body_{name}({passed}) }}\n"
        );
    }
    text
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
    let mut invocation = format!("{implementation}({arguments})");
    if let Some(shortcut) = &function.shortcut {
        invocation = format!("match {shortcut}({arguments}) {{ Some(outcome) => outcome, None => {invocation} }}");
    }
    if function.returns.is_some() { invocation } else { format!("guarded({name:?}, {blame}, move || {invocation})") }
}

/// Whose error handler a failure goes to.
fn blame(function: &Function) -> String {
    if function.name.starts_with("MPI_T_") {
        return "Blame::Caller".to_owned();
    }
    if function.name.starts_with("MPI_File_") || function.name.starts_with("MPI_Register_datarep") {
        return "Blame::File".to_owned();
    }
    let by_value = |base: &'static str| {
        let parameter =
            function.parameters.iter().find(|parameter| parameter.base == base && parameter.depth() == 0)?;
        Some(format!("Blame::{base}({})", parameter.name))
    };
    ["Comm", "Win", "Errhandler"].into_iter().find_map(by_value).unwrap_or_else(|| "Blame::Nothing".to_owned())
}

fn base_type(base: &str) -> String {
    match base {
        "int" | "Fint" | "T_cb_safety" | "T_source_order" => "i32".to_owned(),
        "Aint" | "Count" | "Offset" => "i64".to_owned(),
        "double" => "f64".to_owned(),
        "void" | "char" => "u8".to_owned(),
        "Status" => "Status".to_owned(),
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
    ];
    kinds.into_iter().find(|(part, _)| base.contains(part)).map(|(_, kind)| kind)
}

fn raw_type(parameter: &Parameter) -> String {
    if let Some(kind) = callback_type(&parameter.base) {
        return format!("Callback<callback::{kind}>");
    }
    match parameter.depth() {
        0 => base_type(&parameter.base),
        1 => format!("*mut {}", base_type(&parameter.base)),
        _ => "*mut *mut u8".to_owned(),
    }
}

/// The expression that makes a safe value of a raw argument.
fn wrap(parameter: &Parameter) -> String {
    let name = &parameter.name;
    if parameter.depth() == 0 || callback_type(&parameter.base).is_some() {
        return name.clone();
    }
    let constructor = match parameter.base.as_str() {
        _ if parameter.depth() > 1 => "Strings::new",
        "Status" => return format!("StatusOut::new({name})"),
        "void" => "Address::new",
        "char" if parameter.constant => "Text::new",
        "char" => "TextOut::new",
        _ if parameter.constant => "Array::new",
        _ if parameter.nullable || !parameter.brackets.is_empty() => "ArrayOut::new",
        _ => return format!("out({name}, {name:?})?"),
    };
    format!("{constructor}({name}, {name:?})")
}

fn join(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}
