//! Reads `functions.txt` and expands each row into the functions that it stands for.

use crate::{Kind, c_name, kinds, rows};

/// A titled part of the table.
pub struct Chapter {
    /// Its heading in the header.
    pub title: String,
    /// In the table's order.
    pub functions: Vec<Function>,
}

/// One exported function.
#[derive(Clone)]
pub struct Function {
    /// As C spells it.
    pub name: String,
    /// All that C passes.
    pub parameters: Vec<Parameter>,
    /// `None` for an error code.
    pub returns: Option<String>,
    /// The path of the Rust function behind it; `None` if it is missing.
    pub implementation: Option<String>,
    /// Set where one Rust function serves several forms.
    pub form: Option<Form>,
    /// It is the large-count form.
    pub large: bool,
    /// The flag `+call`.
    pub takes_call: bool,
    /// The flag `+width`.
    pub takes_width: bool,
    /// The flag `+abi`.
    pub takes_abi: bool,
    /// Who can call it.
    pub visibility: Visibility,
}

/// Who can call a function.
#[derive(Clone, Copy, PartialEq)]
pub enum Visibility {
    /// Programs of both ABIs.
    Public,
    /// Our own bindings: both ABIs export it, but no header declares it.
    Private,
    /// Programs that were built with MPICH.
    Mpich,
}

/// How an operation completes.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Before the call returns.
    Blocking,
    /// Through a request.
    Immediate,
    /// Through a request that is started any number of times.
    Persistent,
}

/// One parameter of a function.
#[derive(Clone)]
pub struct Parameter {
    /// It points to `const`.
    pub constant: bool,
    /// It points to a handle, or to an integer of some kind, that the call both reads and writes.
    pub inout: bool,
    /// What an integer means.
    pub kind: Option<&'static Kind>,
    /// The type without `MPI_`, pointers or brackets.
    pub base: String,
    /// What `base` becomes in the large-count form.
    large_base: Option<String>,
    /// How many `*` precede the name.
    pub stars: usize,
    /// As the header spells it.
    pub name: String,
    /// What follows the name of an array.
    pub brackets: String,
    /// It is an output that may be a null pointer.
    pub nullable: bool,
    /// Added by a form, and so no parameter of the Rust function.
    pub of_form: bool,
}

impl Parameter {
    fn parse(text: &str) -> Parameter {
        let (constant, text) = text.strip_prefix("const ").map_or((false, text), |rest| (true, rest));
        let (inout, text) = text.strip_prefix("inout ").map_or((false, text), |rest| (true, rest));
        let (types, declarator) = text.split_once(' ').unwrap_or((text, ""));
        let (base, large_base) = types.split_once('|').map_or((types, None), |(base, large)| (base, Some(large)));
        let name = declarator.trim_start_matches('*').trim_end_matches('?');
        let (name, brackets) = name.split_at(name.find('[').unwrap_or(name.len()));
        let kind = kinds().iter().find(|kind| kind.word == base);
        Parameter {
            constant,
            inout,
            kind,
            base: kind.map_or(base, |kind| kind.c_type).to_owned(),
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

    /// Whether it is the `...` of a variadic function.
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
        form: has("+I").then_some(Form::Blocking),
        large: false,
        takes_call: has("+call"),
        takes_width: has("+width"),
        takes_abi: has("+abi"),
        visibility: match () {
            () if has("+private") => Visibility::Private,
            () if has("+mpich") => Visibility::Mpich,
            () => Visibility::Public,
        },
    };
    for parameter in &mut first.parameters {
        parameter.of_form = has("+I") && parameter.base == "Status";
    }
    if has("+form") {
        let last = first.parameters.last_mut().expect("a function with forms has parameters");
        last.of_form = last.base == "Request" || last.base == "Status";
        first.form = Some(if last.base == "Request" { Form::Immediate } else { Form::Blocking });
    }
    let immediate = has("+I").then(|| first.in_form(Form::Immediate, format!("MPI_I{}", name.to_lowercase())));
    let persistent = has("+init").then(|| first.in_form(Form::Persistent, format!("MPI_{name}_init")));
    let forms = [Some(first), immediate, persistent].into_iter().flatten();
    forms.flat_map(|function| [Some(function.clone()), function.large_form()]).flatten().collect()
}

/// Every function, in all its forms.
pub fn chapters() -> Vec<Chapter> {
    let mut chapters = Vec::new();
    let mut module = "";
    for row in rows(include_str!("../functions.txt")) {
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
