//! Writes the entry points in Rust. Each converts its arguments and calls the C function of its name.
//!
//! The three bindings pass most arguments alike, and so share most entry points. A conversion that must store a result
//! is a temporary, which does so when it is dropped.

use crate::join;
use crate::procedures::{Argument, Intent, Procedure, Type, procedures};

/// Which entry point of a procedure.
#[derive(Clone, Copy, PartialEq)]
pub enum Entry {
    /// A buffer is an address.
    Plain,
    /// For `mpi_f08`: a buffer is an array descriptor of gfortran's.
    Gfortran,
    /// For `mpi_f08`: a buffer that MPI keeps is a `CFI_cdesc_t`.
    Cfi,
    /// For `mpi_f08`, where [`Procedure::differs_in_f08`].
    F08,
}

impl Entry {
    pub fn symbol(self, procedure: &Procedure) -> String {
        let suffix = match self {
            Entry::Plain => "",
            Entry::Gfortran => "_gfortran",
            Entry::Cfi => "_cfi",
            Entry::F08 => "_f08",
        };
        format!("ringmesh_fortran_{}{suffix}", procedure.function.name.to_lowercase())
    }
}

/// The text of `entries.rs`.
pub fn rust_entries() -> String {
    let mut text = String::new();
    for procedure in &procedures() {
        let mut define = |entry: Entry, body: String| {
            let (symbol, signature) = (entry.symbol(procedure), signature(procedure, entry));
            text += &format!("#[unsafe(no_mangle)] unsafe extern \"C\" fn {symbol}{signature} {{ {body} }}\n");
        };
        define(Entry::Plain, body(procedure, Entry::Plain));
        if procedure.differs_in_f08() {
            define(Entry::F08, body(procedure, Entry::F08));
        }
        if procedure.in_f08 && procedure.has(&Type::Buffer) {
            define(Entry::Gfortran, sections_body(procedure));
            if procedure.keeps_buffers() {
                define(Entry::Cfi, sections_body(procedure));
            }
        }
    }
    text
}

/// The lengths of strings follow all other arguments.
fn lengths(procedure: &Procedure) -> impl Iterator<Item = String> {
    procedure.arguments().filter(|argument| argument.kind == Type::Text).map(|text| format!("{}_len", text.name))
}

fn signature(procedure: &Procedure, entry: Entry) -> String {
    let declared = procedure.arguments().map(|argument| format!("{}: {}", argument.name, rust_type(argument, entry)));
    let ierror = procedure.has_ierror.then(|| "ierror: Option<&Integer>".to_owned());
    let result = match procedure.result {
        None => "",
        Some(Type::Real) => " -> f64",
        Some(Type::Wide(_)) => " -> i64",
        Some(_) => " -> i32",
    };
    format!("({}){result}", join(declared.chain(ierror).chain(lengths(procedure).map(|name| name + ": i32"))))
}

fn rust_type(argument: &Argument, entry: Entry) -> &'static str {
    match argument.kind {
        Type::Buffer if entry == Entry::Gfortran => "Gfortran",
        Type::Buffer if entry == Entry::Cfi => "Cfi",
        Type::Buffer | Type::Status | Type::Text | Type::BasePointer | Type::DetachedBuffer => "*mut u8",
        Type::Callback(_) => "*const ()",
        Type::Wide(_) if argument.is_array => "*mut i64",
        Type::Wide(_) => "&Cell<i64>",
        _ if argument.is_array => "*mut i32",
        _ => "&Integer",
    }
}

/// The function that does the whole conversion, where it is not one of single arguments.
fn written_by_hand(procedure: &Procedure, entry: Entry) -> Option<&'static str> {
    Some(match (procedure.function.name.as_str(), procedure.argument("attribute_val").map(|value| value.intent)) {
        ("MPI_Comm_spawn", _) if entry == Entry::F08 => "spawn::single::<true>",
        ("MPI_Comm_spawn", _) => "spawn::single::<false>",
        ("MPI_Comm_spawn_multiple", _) if entry == Entry::F08 => "spawn::multiple::<true>",
        ("MPI_Comm_spawn_multiple", _) => "spawn::multiple::<false>",
        ("MPI_Grequest_start", _) => "callbacks::start_request",
        ("MPI_Register_datarep", _) => "callbacks::register_representation::<i32>",
        ("MPI_Register_datarep_c", _) => "callbacks::register_representation::<i64>",
        (_, Some(Intent::In)) => "attributes::set",
        (_, Some(_)) => "attributes::get",
        _ if procedure.argument("extra_state").is_some() => "attributes::create_key",
        _ => return None,
    })
}

fn body(procedure: &Procedure, entry: Entry) -> String {
    let function = format!("c::{}", procedure.function.name);
    let mut call = match written_by_hand(procedure, entry) {
        Some(path) => {
            let names = procedure.arguments().map(|argument| argument.name.clone());
            format!("{path}({function}, {})", join(names.chain(lengths(procedure))))
        }
        None => format!("{function}({})", join(procedure.parameters.iter().map(|it| converted(procedure, it, entry)))),
    };
    if !procedure.has_ierror {
        return if procedure.result.is_some() { call } else { call + ";" };
    }
    if procedure.argument("array_of_indices").is_some() {
        call = format!("integers::count_from_one(array_of_indices, outcount, {call})");
    }
    let after =
        procedure.new_request().map(|new| format!("if code == c::SUCCESS {{ pending::abandon({}); }} ", new.name));
    format!("{}let code = {call}; {}report(ierror, code);", before_requests(procedure), after.unwrap_or_default())
}

/// A request may own copies of array sections.
fn before_requests(procedure: &Procedure) -> String {
    let requests = match procedure.argument("array_of_requests") {
        Some(array) => format!("elements(array_of_requests, {})", length(procedure, array)),
        None => "std::slice::from_ref(request)".to_owned(),
    };
    let name = procedure.function.name.as_str();
    let completes = ["MPI_Wait", "MPI_Test", "MPI_Request_get_status"].iter().any(|start| name.starts_with(start));
    match name {
        "MPI_Start" | "MPI_Startall" => format!("pending::restart({requests}); "),
        "MPI_Request_free" => "pending::abandon(request); ".to_owned(),
        _ if completes && name != "MPI_Test_cancelled" => {
            format!("let _delivery = pending::Delivery::new({requests}); ")
        }
        _ => String::new(),
    }
}

/// The expression for the length of an array that must be converted.
fn length(procedure: &Procedure, array: &Argument) -> String {
    let is_neighborhood = procedure.generic_name.to_lowercase().contains("neighbor");
    match array.name.as_str() {
        "sendtypes" if is_neighborhood => "handles::degrees(comm).1".to_owned(),
        "recvtypes" if is_neighborhood => "handles::degrees(comm).0".to_owned(),
        "sendtypes" => "handles::peers(sendbuf, comm)".to_owned(),
        "recvtypes" => "handles::peers(recvbuf, comm)".to_owned(),
        name => {
            let count = ["max_datatypes", "incount", "count"].into_iter().find(|it| procedure.argument(it).is_some());
            let count =
                count.unwrap_or_else(|| panic!("nothing gives the length of {name} in {}", procedure.generic_name));
            format!("{count}.get() as i64")
        }
    }
}

/// What C gets for an argument.
fn converted(procedure: &Procedure, argument: &Argument, entry: Entry) -> String {
    let Argument { name, kind, is_array, intent } = argument;
    let array = || format!("elements({name}, {})", length(procedure, argument));
    let text = format!("elements({name}, {name}_len.into())");
    let keeps_leading_blanks = procedure.generic_name.ends_with("_set_name") || name == "string";
    match (kind, is_array, intent) {
        (Type::Absent(expression), ..) => (*expression).to_owned(),
        (Type::Buffer, ..) if procedure.generic_name.contains("attach") => format!("sentinels::attached({name})"),
        (Type::Buffer, ..) => format!("sentinels::buffer({name})"),
        (Type::DetachedBuffer, ..) if entry == Entry::F08 => format!("sentinels::Detached::new({name}).as_ptr()"),
        (Type::DetachedBuffer, ..) => "[0_usize].as_mut_ptr().cast()".to_owned(),
        (Type::Status, ..) => format!("sentinels::status({name})"),
        (Type::Weights, ..) => format!("sentinels::weights({name})"),

        (Type::Text, false, Intent::In) if keeps_leading_blanks => format!("strings::label({text}).as_ptr()"),
        (Type::Text, false, Intent::In) => format!("strings::word({text}).as_ptr()"),
        (Type::Text, false, _) => format!("strings::Output::new({text}).as_ptr()"),
        (Type::Text, true, _) => panic!("{} has an array of strings", procedure.generic_name),

        (Type::Handle(_), true, Intent::In) => format!("handles::Array::input({}).as_ptr()", array()),
        (Type::Handle(_), true, _) => format!("handles::Array::output({}).as_ptr()", array()),
        (Type::Handle(_), false, Intent::Out) => format!("handles::Output::new({name}).as_ptr()"),
        (Type::Handle(_), false, _) if is_pointer_in_c(procedure, name) => {
            format!("handles::InOut::new({name}).as_ptr()")
        }
        (Type::Handle(_), false, _) => format!("handle({name})"),

        (Type::ShortAddress, true, _) => format!("integers::widened({}).as_ptr()", array()),
        (Type::ShortAddress, false, Intent::In) => format!("{name}.get().into()"),
        (Type::ShortAddress, false, _) => format!("integers::Narrowed::new({name}).as_ptr()"),
        (Type::Index, false, _) => format!("integers::Position::new({name}).as_ptr()"),
        _ if name == "buflen" || name == "pset_len" => format!("strings::Length::new({name}).as_ptr()"),

        (Type::Callback(_) | Type::BasePointer, ..) | (_, true, _) => name.clone(),
        _ if is_pointer_in_c(procedure, name) => format!("{name}.as_ptr().cast()"),
        _ => format!("{name}.get()"),
    }
}

fn is_pointer_in_c(procedure: &Procedure, name: &str) -> bool {
    procedure.function.parameters.iter().any(|parameter| parameter.name == name && parameter.depth() > 0)
}

/// Finds an address for each buffer, and passes them to the plain entry point.
fn sections_body(procedure: &Procedure) -> String {
    let forward = |buffer_suffix: &str, ierror: &str| {
        let suffix = |argument: &Argument| if argument.kind == Type::Buffer { buffer_suffix } else { "" };
        let arguments = procedure.arguments().map(|argument| argument.name.clone() + suffix(argument));
        let arguments = arguments.chain([ierror.to_owned()]).chain(lengths(procedure));
        format!("{}({})", Entry::Plain.symbol(procedure), join(arguments))
    };
    let direct = forward(".base()", "ierror");
    let Some(lifetime) = lifetime(procedure) else { return direct };

    let buffers = || procedure.parameters.iter().enumerate().filter(|(_, argument)| argument.kind == Type::Buffer);
    let contiguous: Vec<_> = buffers().map(|(_, buffer)| format!("{}.is_plainly_contiguous()", buffer.name)).collect();
    let owner = ["Comm", "Win", "File", "Session"].into_iter().find_map(|kind| {
        let owner = procedure.arguments().find(|argument| argument.is_handle(kind) && argument.intent == Intent::In)?;
        Some(format!("(c::PMPI_{kind}_call_errhandler, {}.get())", owner.name))
    });
    let mut text = format!(
        "if {} {{ return {direct}; }} let mut sections = Sections::new({:?}, Lifetime::{lifetime}, {}, ierror); ",
        contiguous.join(" && "),
        procedure.generic_name,
        owner.as_deref().unwrap_or("(c::PMPI_Comm_call_errhandler, c::COMM_SELF)"),
    );
    for (position, Argument { name, intent, .. }) in buffers() {
        let written = *intent != Intent::In;
        let method = match own_description(procedure, position) {
            Some([count, datatype]) => {
                text += &format!("let ({count}, {datatype}) = (&{count}.clone(), &{datatype}.clone()); ");
                format!("described({name}, {written}, {count}, {datatype})")
            }
            None => format!("contiguous({name}, {written})"),
        };
        text += &format!("let Some({name}) = sections.{method} else {{ return }}; ");
    }
    text + &forward("", "Some(&sections.code)") + ";"
}

/// How long the call uses its buffers. `None` if it uses only their first elements or their addresses.
fn lifetime(procedure: &Procedure) -> Option<String> {
    let name = procedure.generic_name.as_str();
    let single = ["MPI_Get_address", "MPI_Free_mem", "MPI_Win_detach", "MPI_Fetch_and_op", "MPI_Compare_and_swap"];
    Some(match procedure.new_request() {
        _ if single.contains(&name) || name.ends_with("_end") => return None,
        // The program fills and reads the partitions while the request is active.
        _ if procedure.argument("partitions").is_some() => "Longer".to_owned(),
        Some(request) if name.ends_with("_init") => format!("PersistentRequest({})", request.name),
        Some(request) => format!("Request({})", request.name),
        None if procedure.keeps_buffers() => "Longer".to_owned(),
        None => "Call".to_owned(),
    })
}

/// The count and the datatype that describe the whole of this buffer, and no other.
fn own_description(procedure: &Procedure, position: usize) -> Option<[&str; 2]> {
    let [buffer, count, datatype] = procedure.parameters.get(position..position + 3)? else { return None };
    let name = procedure.generic_name.to_lowercase();
    let is_per_peer =
        name.contains(if buffer.name == "sendbuf" { "scatter" } else { "gather" }) || name.contains("alltoall");
    let follows = !count.is_array && count.name.ends_with("count") && datatype.is_handle("Datatype");
    (follows && !is_per_peer && !(name.contains("reduce") || name.contains("scan")))
        .then_some([&count.name, &datatype.name])
}
