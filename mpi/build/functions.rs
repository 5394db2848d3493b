//! Reads `table/functions.txt` and expands each row into the functions that it stands for.

use crate::{c_name, rows};

/// A titled part of the table.
pub struct Chapter {
    pub title: String,
    pub functions: Vec<Function>,
}

/// One function of the header.
#[derive(Clone)]
pub struct Function {
    /// As C spells it.
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// `None` for an error code.
    pub returns: Option<String>,
    /// The path of the Rust function behind it; `None` if it is missing.
    pub implementation: Option<String>,
    /// The path of the function that is tried before it.
    pub shortcut: Option<String>,
    /// Set where one Rust function serves several forms.
    pub form: Option<Form>,
    pub large: bool,
    pub takes_call: bool,
    pub takes_width: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Blocking,
    Immediate,
    Persistent,
}

#[derive(Clone)]
pub struct Parameter {
    pub constant: bool,
    /// The type without `MPI_`, pointers or brackets.
    pub base: String,
    /// What `base` becomes in the large-count form.
    large_base: Option<String>,
    pub stars: usize,
    pub name: String,
    pub brackets: String,
    pub nullable: bool,
    /// Added by a form, and so no parameter of the Rust function.
    pub of_form: bool,
}

impl Parameter {
    fn parse(text: &str) -> Parameter {
        let (constant, text) = text.strip_prefix("const ").map_or((false, text), |rest| (true, rest));
        let (types, declarator) = text.split_once(' ').unwrap_or((text, ""));
        let (base, large_base) = types.split_once('|').map_or((types, None), |(base, large)| (base, Some(large)));
        let name = declarator.trim_start_matches('*').trim_end_matches('?');
        let (name, brackets) = name.split_at(name.find('[').unwrap_or(name.len()));
        Parameter {
            constant,
            base: base.to_owned(),
            large_base: large_base.map(str::to_owned),
            stars: declarator.matches('*').count(),
            name: if name.is_empty() { base.to_lowercase() } else { name.to_owned() },
            brackets: brackets.to_owned(),
            nullable: declarator.ends_with('?'),
            of_form: false,
        }
    }

    /// How many pointers lie between the parameter and its base type.
    pub fn depth(&self) -> usize {
        self.stars + usize::from(!self.brackets.is_empty())
    }

    pub fn is_ellipsis(&self) -> bool {
        self.base == "..."
    }
}

impl Function {
    fn in_form(&self, form: Form, name: String) -> Function {
        let mut parameters = self.parameters.clone();
        parameters.retain(|parameter| !parameter.of_form);
        let is_collective = !parameters.iter().any(|parameter| parameter.name == "tag");
        let added: &[&str] =
            if form == Form::Persistent && is_collective { &["Info", "Request *"] } else { &["Request *"] };
        parameters.extend(added.iter().map(|text| Parameter { of_form: true, ..Parameter::parse(text) }));
        Function { name, parameters, form: Some(form), ..self.clone() }
    }

    fn large_form(&self) -> Option<Function> {
        self.parameters.iter().find(|parameter| parameter.large_base.is_some())?;
        let mut large = Function { name: format!("{}_c", self.name), large: true, ..self.clone() };
        for parameter in &mut large.parameters {
            if let Some(base) = parameter.large_base.take() {
                parameter.base = base;
            }
        }
        Some(large)
    }
}

fn expand(row: &str, module: &str) -> Vec<Function> {
    let (name, rest) = row.split_once('(').unwrap_or_else(|| panic!("no parameters in {row}"));
    let (parameters, flags) = rest.split_once(')').unwrap_or_else(|| panic!("no end of parameters in {row}"));
    let has = |wanted| flags.split_whitespace().any(|flag| flag == wanted);
    let value = |prefix| flags.split_whitespace().find_map(|flag| flag.strip_prefix(prefix)).map(str::to_owned);

    let rust_name = value("=").unwrap_or_else(|| name.trim_start_matches("MPIX_").to_lowercase());
    let mut first = Function {
        name: c_name(name),
        parameters: parameters.split_terminator(", ").map(Parameter::parse).collect(),
        returns: value("->"),
        implementation: (module != "missing").then(|| format!("crate::{module}::{rust_name}")),
        shortcut: has("+shortcut").then(|| format!("crate::shortcut::{rust_name}")),
        form: has("+I").then_some(Form::Blocking),
        large: false,
        takes_call: has("+call"),
        takes_width: has("+width"),
    };
    for parameter in &mut first.parameters {
        parameter.of_form = has("+I") && parameter.base == "Status";
    }
    if has("+form") {
        let request = first.parameters.last_mut().filter(|parameter| parameter.base == "Request");
        first.form = Some(if request.is_some() { Form::Immediate } else { Form::Blocking });
        request.into_iter().for_each(|request| request.of_form = true);
    }
    let immediate = has("+I").then(|| first.in_form(Form::Immediate, format!("MPI_I{}", name.to_lowercase())));
    let persistent = has("+init").then(|| first.in_form(Form::Persistent, format!("MPI_{name}_init")));
    let forms = [Some(first), immediate, persistent].into_iter().flatten();
    forms.flat_map(|function| [Some(function.clone()), function.large_form()]).flatten().collect()
}

pub fn parse(table: &str) -> Vec<Chapter> {
    let mut chapters = Vec::new();
    let mut module = "";
    for row in rows(table) {
        if let Some(title) = row.strip_prefix("== ") {
            chapters.push(Chapter { title: title.to_owned(), functions: Vec::new() });
        } else if let Some(name) = row.strip_prefix("-- ") {
            module = name;
        } else {
            chapters.last_mut().expect("a title comes first").functions.extend(expand(row, module));
        }
    }
    chapters
}
