//! Writes the source of the modules `mpi` and `mpi_f08`.

use ringmesh_mpi_table::HANDLES;

use crate::procedures::{Argument, Intent, Procedure, Type, procedures};
use crate::{callbacks, constants};

/// One way to declare a procedure.
#[derive(Clone, Copy, PartialEq)]
enum Binding {
    /// In module `mpi`.
    Legacy,
    /// The same, with a `C_PTR` for the address of new memory.
    LegacyPointer,
    F08,
    /// In `mpi_f08`, with buffers of assumed rank.
    F08Sections,
    /// The same with `BIND(C)`, for which gfortran makes no copy of a section such as `particles(:)%x`.
    F08Interoperable,
}

impl Binding {
    fn is_f08(self) -> bool {
        !matches!(self, Binding::Legacy | Binding::LegacyPointer)
    }

    /// What the standard appends to the name of the specific procedure.
    fn suffix(self) -> &'static str {
        match self {
            Binding::Legacy => "",
            Binding::LegacyPointer => "_cptr",
            Binding::F08 => "_f08",
            Binding::F08Sections | Binding::F08Interoperable => "_f08ts",
        }
    }
}

/// The text of one file with all the modules.
pub fn modules() -> String {
    let procedures = procedures();
    let f08 = |keeps_buffers: Option<bool>, binding| {
        let buffers = |procedure: &Procedure| procedure.has(&Type::Buffer).then(|| procedure.keeps_buffers());
        let chosen = procedures.iter().filter(|procedure| procedure.in_f08 && buffers(procedure) == keeps_buffers);
        let distinct = chosen.filter(|procedure| !is_indistinct(procedure, &procedures));
        distinct.map(|procedure| interface(procedure, &[binding])).collect::<String>()
    };
    let legacy = procedures.iter().filter(|procedure| procedure.in_legacy).map(|procedure| {
        let bindings = [Binding::Legacy, Binding::LegacyPointer];
        interface(procedure, &bindings[..if procedure.has(&Type::BasePointer) { 2 } else { 1 }])
    });
    let handles = constants::declared_handles().map(|(constant, value)| {
        format!("  TYPE(MPI_{0}), PARAMETER :: MPI_{1} = MPI_{0}({value})\n", constant.c_type, constant.name)
    });
    let parts = [
        ("INTEGERS", constants::integers()),
        ("HANDLE_TYPES", HANDLES.map(handle_type).concat()),
        ("LEGACY_CONSTANTS", constants::legacy()),
        ("LEGACY_INTERFACES", legacy.collect()),
        ("HANDLES", handles.collect()),
        ("CALLBACKS", callbacks::interfaces()),
        ("NO_BUFFERS", f08(None, Binding::F08)),
        ("BLOCKING_WITH_DESCRIPTORS", f08(Some(false), Binding::F08Sections)),
        ("BLOCKING_WITH_ADDRESSES", f08(Some(false), Binding::F08)),
        ("NONBLOCKING_INTEROPERABLE", f08(Some(true), Binding::F08Interoperable)),
        ("NONBLOCKING_WITH_DESCRIPTORS", f08(Some(true), Binding::F08Sections)),
        ("NONBLOCKING_WITH_ADDRESSES", f08(Some(true), Binding::F08)),
    ];
    let template = include_str!("../templates/modules.F90").to_owned();
    parts.iter().fold(template, |text, (name, part)| text.replace(&format!("@{name}@\n"), part))
}

fn handle_type(handle: &str) -> String {
    let operator = |(symbol, name): (&str, &str)| {
        format!(
            "  INTERFACE OPERATOR({symbol})
    ELEMENTAL LOGICAL FUNCTION MPI_{handle}_{name}(left, right)
      IMPORT :: MPI_{handle}
      TYPE(MPI_{handle}), INTENT(IN) :: left, right
    END FUNCTION
  END INTERFACE
  PRIVATE :: MPI_{handle}_{name}\n"
        )
    };
    let operators = [("==", "eq"), ("/=", "neq")].map(operator).concat();
    format!("  TYPE, BIND(C) :: MPI_{handle}\n    INTEGER :: MPI_VAL\n  END TYPE\n{operators}")
}

/// Whether it is a large-count form that only turns addresses into counts, which are of the same kind.
fn is_indistinct(procedure: &Procedure, all: &[Procedure]) -> bool {
    let alike = |(small, large): (&Argument, &Argument)| {
        small.kind == large.kind || matches!((&small.kind, &large.kind), (Type::Wide(_), Type::Wide(_)))
    };
    let is_twin = |small: &Procedure| {
        small.function.name == procedure.generic_name
            && small.parameters.len() == procedure.parameters.len()
            && small.parameters.iter().zip(&procedure.parameters).all(alike)
    };
    procedure.is_large() && all.iter().any(is_twin)
}

/// The interfaces of a procedure and of its `PMPI_` twin.
fn interface(procedure: &Procedure, bindings: &[Binding]) -> String {
    // A generic interface cannot tell callbacks apart.
    let takes_callback = procedure.arguments().any(|argument| matches!(argument.kind, Type::Callback(_)));
    let generic = if takes_callback { &procedure.function.name } else { &procedure.generic_name };
    let block = |prefix: &str| {
        let name = if bindings == [Binding::Legacy] { String::new() } else { format!(" {prefix}{generic}") };
        let bodies: String = bindings.iter().map(|&binding| body(prefix, procedure, binding)).collect();
        format!("  INTERFACE{name}\n{bodies}  END INTERFACE\n")
    };
    block("") + &block("P")
}

fn body(prefix: &str, procedure: &Procedure, binding: Binding) -> String {
    let name = format!("{prefix}{}{}", procedure.function.name, binding.suffix());
    let names = procedure.arguments().map(|argument| argument.name.as_str());
    let names: Vec<_> = names.chain(procedure.has_ierror.then_some("ierror")).collect();
    let names: Vec<_> = names.chunks(4).map(|line| line.join(", ")).collect();

    let mut lines = Vec::new();
    let has_pointer = procedure.has(&Type::BasePointer) || procedure.has(&Type::DetachedBuffer);
    if has_pointer && binding != Binding::Legacy {
        lines.push("USE, INTRINSIC :: iso_c_binding, ONLY: C_PTR".to_owned());
    }
    lines.push("IMPORT".to_owned());
    lines.extend(procedure.arguments().flat_map(|argument| declaration(procedure, argument, binding)));
    if procedure.has_ierror {
        lines.push(format!("INTEGER{} :: ierror", if binding.is_f08() { ", OPTIONAL, INTENT(OUT)" } else { "" }));
    }
    lines.extend(procedure.result.iter().map(|result| format!("{} :: {name}", type_name(result, binding))));

    let word = if procedure.result.is_some() { "FUNCTION" } else { "SUBROUTINE" };
    let label = if binding == Binding::F08Interoperable {
        format!(" &\n        ) BIND(C, NAME='{name}'")
    } else {
        String::new()
    };
    format!(
        "    {word} {name}({}{label})\n      {}\n    END {word}\n",
        names.join(", &\n        "),
        lines.join("\n      ")
    )
}

fn type_name(kind: &Type, binding: Binding) -> String {
    match kind {
        Type::Logical => "LOGICAL".to_owned(),
        Type::Real => "DOUBLE PRECISION".to_owned(),
        Type::Text => "CHARACTER(LEN=*)".to_owned(),
        Type::Wide(kind) => format!("INTEGER({kind})"),
        Type::BasePointer if binding == Binding::Legacy => "INTEGER(MPI_ADDRESS_KIND)".to_owned(),
        Type::BasePointer | Type::DetachedBuffer => "TYPE(C_PTR)".to_owned(),
        Type::Handle(name) if binding.is_f08() => format!("TYPE(MPI_{name})"),
        Type::Status if binding.is_f08() => "TYPE(MPI_Status)".to_owned(),
        Type::Callback(name) if binding.is_f08() => format!("PROCEDURE(MPI_{name})"),
        Type::Callback(_) => "EXTERNAL".to_owned(),
        _ => "INTEGER".to_owned(),
    }
}

fn declaration(procedure: &Procedure, argument: &Argument, binding: Binding) -> Vec<String> {
    let Argument { name, kind, is_array, intent } = argument;
    if *kind == Type::Buffer || (*kind == Type::DetachedBuffer && !binding.is_f08()) {
        return buffer(procedure, argument, binding);
    }
    let shape = match name.as_str() {
        _ if *kind == Type::Status && !binding.is_f08() && *is_array => "(MPI_STATUS_SIZE, *)",
        _ if *kind == Type::Status && !binding.is_f08() => "(MPI_STATUS_SIZE)",
        "ranges" => "(3, *)",
        "array_of_argv" => "(count, *)",
        _ if *is_array => "(*)",
        _ => "",
    };
    // A sentinel such as MPI_STATUS_IGNORE may stand for an output, and must not become undefined.
    let may_be_ignored = matches!(kind, Type::Status | Type::Weights) || name == "array_of_errcodes";
    let intent = match intent {
        _ if !binding.is_f08() || matches!(kind, Type::Callback(_)) => "",
        Intent::In => ", INTENT(IN)",
        Intent::InOut => ", INTENT(INOUT)",
        Intent::Out if may_be_ignored => "",
        Intent::Out => ", INTENT(OUT)",
    };
    vec![format!("{}{intent} :: {name}{shape}", type_name(kind, binding))]
}

fn buffer(procedure: &Procedure, Argument { name, intent, .. }: &Argument, binding: Binding) -> Vec<String> {
    let takes_address = procedure.generic_name == "MPI_Get_address";
    let intent = if binding.is_f08() && *intent == Intent::In && !takes_address { ", INTENT(IN)" } else { "" };
    // Without TARGET, gfortran assumes that no later call, such as MPI_Wait, can reach the buffer.
    let kept = if procedure.keeps_buffers() { ", ASYNCHRONOUS, TARGET" } else { "" };
    if matches!(binding, Binding::F08Sections | Binding::F08Interoperable) {
        return vec![format!("TYPE(*), DIMENSION(..){intent}{kept} :: {name}")];
    }
    vec![
        format!("!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}"),
        format!("!DEC$ ATTRIBUTES NO_ARG_CHECK :: {name}"),
        format!("!DIR$ IGNORE_TKR {name}"),
        format!("TYPE(*), DIMENSION(*){intent}{} :: {name}", kept.replace(", ASYNCHRONOUS", "")),
    ]
}
