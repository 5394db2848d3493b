//! Writes `mpi.h`.

use ringmesh_mpi_table::{Chapter, Constant, Function, Parameter, Section, c_name};

pub fn render(template: &str, sections: &[Section], chapters: &[Chapter]) -> String {
    let sections = sections.iter().filter(|section| !section.mpich_only);
    let constants: String = sections.map(|section| titled(&section.title, &define(section))).collect();
    let functions: String = chapters
        .iter()
        .map(|chapter| titled(&chapter.title, &chapter.functions.iter().map(declare).collect::<String>()))
        .collect();
    template.replace("@CONSTANTS@", &constants).replace("@FUNCTIONS@", &functions)
}

fn titled(title: &str, body: &str) -> String {
    format!("\n/* ---- {title} ---- */\n\n{body}")
}

/// Integers are macros and not enumerators, because programs test for them with `#ifdef`.
fn define(section: &Section) -> String {
    if let Some(name) = section.constants[0].c_type.strip_prefix("enum ").map(c_name) {
        let enumerator = |constant: &Constant| format!("    {} = {}", c_name(&constant.name), constant.value);
        let enumerators: Vec<_> = section.constants.iter().map(enumerator).collect();
        return format!("typedef enum {name} {{\n{}\n}} {name};\n", enumerators.join(",\n"));
    }
    let line = |Constant { c_type, name, value, .. }: &Constant| match c_type.as_str() {
        "int" if value.starts_with('-') => format!("#define {} ({value})\n", c_name(name)),
        "int" => format!("#define {} {value}\n", c_name(name)),
        _ => format!("#define {} (({}){value})\n", c_name(name), c_name(c_type)),
    };
    section.constants.iter().map(line).collect()
}

/// The twin leaves out the parameter names, which keeps the header short.
fn declare(function: &Function) -> String {
    let returns = c_name(function.returns.as_deref().unwrap_or("int"));
    let list = |named| {
        let parameters: Vec<_> = function.parameters.iter().map(|parameter| spell(parameter, named)).collect();
        if parameters.is_empty() { "void".to_owned() } else { parameters.join(", ") }
    };
    format!("{returns} {name}({});\n{returns} P{name}({});\n", list(true), list(false), name = function.name)
}

fn spell(parameter: &Parameter, named: bool) -> String {
    let qualifier = if parameter.constant { "const " } else { "" };
    let name = if named && !parameter.is_ellipsis() { &parameter.name } else { "" };
    let stars = "*".repeat(parameter.stars);
    format!("{qualifier}{} {stars}{name}{}", c_name(&parameter.base), parameter.brackets).trim_end().to_owned()
}
