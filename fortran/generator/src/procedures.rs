//! What each C function looks like in Fortran.

use ringmesh_mpi_table::{Function, Parameter, Visibility, chapters, is_handle};

/// MPI-3 removed these. They take default integers where C takes addresses.
const REMOVED: &str = "Address Errhandler_create Errhandler_get Errhandler_set Type_extent Type_lb Type_ub \
                       Type_hvector Type_hindexed Type_struct";
/// MPI-2 deprecated these. Their attributes are default integers.
const DEPRECATED: &str = "Keyval_create Keyval_free Attr_put Attr_get Attr_delete";

pub struct Procedure {
    pub function: Function,
    /// The C name without the `_c` of a large-count form.
    pub generic_name: String,
    /// One for each parameter of the C function.
    pub parameters: Vec<Argument>,
    /// `None` for a subroutine.
    pub result: Option<Type>,
    pub has_ierror: bool,
    /// It is in `mpif.h` and `use mpi`.
    pub in_legacy: bool,
    pub in_f08: bool,
}

pub struct Argument {
    pub name: String,
    pub kind: Type,
    pub is_array: bool,
    pub intent: Intent,
}

#[derive(Clone, PartialEq)]
pub enum Type {
    Integer,
    Logical,
    /// A position in an array, which Fortran counts from 1.
    Index,
    /// An integer of 64 bits, with the name of its kind.
    Wide(&'static str),
    /// A default integer where C has an `MPI_Aint`.
    ShortAddress,
    Real,
    Handle(String),
    Status,
    /// A "choice" argument, of any type and rank.
    Buffer,
    Text,
    Callback(String),
    /// The address of memory that MPI hands out.
    BasePointer,
    /// The address of a detached buffer, which only `mpi_f08` returns.
    DetachedBuffer,
    Weights,
    /// Only C has it, and gets this expression.
    Absent(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Intent {
    In,
    Out,
    InOut,
}

/// Every function that Fortran has.
pub fn procedures() -> Vec<Procedure> {
    chapters().into_iter().flat_map(|chapter| chapter.functions).filter(is_bound).map(Procedure::new).collect()
}

fn is_bound(function: &Function) -> bool {
    let converts = ["_c2f", "_f2c", "f08", "_toint", "_fromint"].iter().any(|part| function.name.contains(part));
    let needs_c_type = function.parameters.iter().any(|parameter| parameter.base.starts_with("MPIX_"));
    function.visibility == Visibility::Public && !function.name.starts_with("MPI_T_") && !converts && !needs_c_type
}

impl Procedure {
    fn new(function: Function) -> Procedure {
        let generic_name = function.name.strip_suffix("_c").unwrap_or(&function.name).to_owned();
        let is_among = |list: &str| list.split(' ').any(|name| Some(name) == generic_name.strip_prefix("MPI_"));
        let (removed, deprecated) = (is_among(REMOVED), is_among(DEPRECATED));
        let argument = |parameter: &Parameter| {
            let kind = match type_of(parameter, &generic_name) {
                Type::Wide(_) if removed => Type::ShortAddress,
                Type::Wide(_) if deprecated => Type::Integer,
                kind => kind,
            };
            let is_array =
                !parameter.brackets.is_empty() || parameter.name.starts_with("array_of_") || kind == Type::Weights;
            Argument {
                name: parameter.name.clone(),
                intent: intent_of(parameter, &kind, &generic_name),
                kind,
                is_array,
            }
        };
        Procedure {
            parameters: function.parameters.iter().filter(|parameter| !parameter.is_ellipsis()).map(argument).collect(),
            result: function.returns.as_deref().map(number),
            has_ierror: function.returns.is_none() && generic_name != "MPI_Pcontrol",
            in_legacy: generic_name == function.name,
            in_f08: !removed && !deprecated,
            generic_name,
            function,
        }
    }

    pub fn is_large(&self) -> bool {
        !self.in_legacy
    }

    /// What the program passes, except for `ierror`.
    pub fn arguments(&self) -> impl Iterator<Item = &Argument> {
        self.parameters.iter().filter(|argument| !matches!(argument.kind, Type::Absent(_)))
    }

    pub fn has(&self, kind: &Type) -> bool {
        self.parameters.iter().any(|argument| argument.kind == *kind)
    }

    pub fn argument(&self, name: &str) -> Option<&Argument> {
        self.parameters.iter().find(|argument| argument.name == name)
    }

    /// Only `mpi_f08` returns the address of a detached buffer, and keeps the leading blanks of a command's arguments.
    pub fn differs_in_f08(&self) -> bool {
        self.has(&Type::DetachedBuffer) || self.generic_name.starts_with("MPI_Comm_spawn")
    }

    /// The request that it returns.
    pub fn new_request(&self) -> Option<&Argument> {
        self.arguments().find(|argument| argument.is_handle("Request") && argument.intent == Intent::Out)
    }

    /// Whether MPI may use a buffer, or its address, after the call has returned.
    pub fn keeps_buffers(&self) -> bool {
        let name = self.generic_name.to_lowercase();
        let keeps = ["attach", "address", "_begin", "_end", "win_create"].iter().any(|part| name.contains(part));
        keeps || self.new_request().is_some() || self.argument("target_rank").is_some()
    }
}

impl Argument {
    pub fn is_handle(&self, wanted: &str) -> bool {
        matches!(&self.kind, Type::Handle(name) if name == wanted)
    }
}

fn number(base: &str) -> Type {
    match base {
        "int" => Type::Integer,
        "double" => Type::Real,
        "Aint" => Type::Wide("MPI_ADDRESS_KIND"),
        "Count" => Type::Wide("MPI_COUNT_KIND"),
        "Offset" => Type::Wide("MPI_OFFSET_KIND"),
        _ => panic!("the C type {base} has no counterpart in Fortran"),
    }
}

fn type_of(parameter: &Parameter, function: &str) -> Type {
    let takes_command_line = function.starts_with("MPI_Init") || function == "MPI_Info_create_env";
    match (parameter.kind.map(|kind| kind.word), parameter.base.as_str(), parameter.name.as_str()) {
        (_, _, "argc" | "argv") if takes_command_line => {
            Type::Absent(if parameter.depth() == 0 { "0" } else { "null_mut()" })
        }
        (Some("logical"), _, _) | (_, _, "logical_true" | "logical_false") => Type::Logical,
        (Some("index"), _, _) => Type::Index,
        (_, "void", "attribute_val" | "extra_state") => number("Aint"),
        (_, "void", "baseptr") => Type::BasePointer,
        (_, "void", "buffer_addr") => Type::DetachedBuffer,
        (_, "void", _) => Type::Buffer,
        (_, "char", _) => Type::Text,
        (_, "Status", _) => Type::Status,
        (_, _, name) if name.ends_with("weights") => Type::Weights,
        (_, base, _) if base.contains("_function") => Type::Callback(base.to_owned()),
        (_, base, _) if is_handle(base) => Type::Handle(base.to_owned()),
        (_, base, _) => number(base),
    }
}

/// C's `const` does not tell everything.
fn intent_of(parameter: &Parameter, kind: &Type, function: &str) -> Intent {
    let is_setter = function.contains("_set_") || function == "MPI_Attr_put";
    match parameter.name.as_str() {
        _ if parameter.constant || parameter.depth() == 0 || matches!(kind, Type::Callback(_)) => Intent::In,
        "extra_state" | "ranges" | "argv" | "array_of_argv" | "array_of_commands" => Intent::In,
        "attribute_val" | "logical_true" | "logical_false" if is_setter => Intent::In,
        "request" if function == "MPI_Cancel" => Intent::In,
        "status" if is_setter => Intent::InOut,
        "dims" if function == "MPI_Dims_create" => Intent::InOut,
        "array_of_requests" | "position" | "buflen" | "pset_len" => Intent::InOut,
        _ if parameter.inout => Intent::InOut,
        _ => Intent::Out,
    }
}
