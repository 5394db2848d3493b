//! Writes the abstract interfaces that `mpi_f08` gives to a program's callbacks.

const ADDRESS: &str = "INTEGER(MPI_ADDRESS_KIND)";
const C_POINTER: &str = "TYPE(C_PTR), VALUE";
const DATATYPE: (&str, &str) = ("TYPE(MPI_Datatype)", "datatype");
const STATE: (&str, &str) = (ADDRESS, "extra_state");
const IERROR: (&str, &str) = ("INTEGER", "ierror");

/// Each argument is a type and a name. The standard gives them no intent.
fn interface(name: &str, arguments: &[(&str, &str)]) -> String {
    let names: Vec<_> = arguments.iter().map(|(_, name)| *name).collect();
    let declarations: String = arguments.iter().map(|(kind, name)| format!("      {kind} :: {name}\n")).collect();
    format!(
        "    SUBROUTINE MPI_{name}( &\n        {})\n      USE, INTRINSIC :: iso_c_binding, ONLY: C_PTR\n      IMPORT\n\
         {declarations}    END SUBROUTINE\n",
        names.join(", ")
    )
}

pub fn interfaces() -> String {
    let mut text = String::new();
    let mut add = |name: &str, arguments: &[(&str, &str)]| text += &interface(name, arguments);

    for (suffix, count) in [("", "INTEGER"), ("_c", "INTEGER(MPI_COUNT_KIND)")] {
        let vectors = [(C_POINTER, "invec"), (C_POINTER, "inoutvec"), (count, "len"), DATATYPE];
        add(&format!("User_function{suffix}"), &vectors);
        let (user, file) = ((C_POINTER, "userbuf"), (C_POINTER, "filebuf"));
        let position = ("INTEGER(MPI_OFFSET_KIND)", "position");
        let arguments = [user, DATATYPE, (count, "count"), file, position, STATE, IERROR];
        add(&format!("Datarep_conversion_function{suffix}"), &arguments);
    }
    add("Datarep_extent_function", &[DATATYPE, (ADDRESS, "extent"), STATE, IERROR]);

    for (owner, handle) in [("Comm", "Comm"), ("Type", "Datatype"), ("Win", "Win")] {
        let (kind, short) = (format!("TYPE(MPI_{handle})"), owner.to_lowercase());
        let (old, keyval) = (format!("old{short}"), format!("{short}_keyval"));
        let (keyval, values) = (("INTEGER", keyval.as_str()), ["attribute_val_in", "attribute_val_out"]);
        let copy =
            [(&*kind, &*old), keyval, STATE, (ADDRESS, values[0]), (ADDRESS, values[1]), ("LOGICAL", "flag"), IERROR];
        add(&format!("{owner}_copy_attr_function"), &copy);
        let delete = [(&*kind, &*handle.to_lowercase()), keyval, (ADDRESS, "attribute_val"), STATE, IERROR];
        add(&format!("{owner}_delete_attr_function"), &delete);
    }
    for owner in ["Comm", "File", "Session", "Win"] {
        let arguments = [(&*format!("TYPE(MPI_{owner})"), &*owner.to_lowercase()), ("INTEGER", "error_code")];
        add(&format!("{owner}_errhandler_function"), &arguments);
    }

    add("Grequest_query_function", &[STATE, ("TYPE(MPI_Status)", "status"), IERROR]);
    add("Grequest_free_function", &[STATE, IERROR]);
    add("Grequest_cancel_function", &[STATE, ("LOGICAL", "complete"), IERROR]);
    text
}
