//! The `ringmesh` command.

fn main() -> std::process::ExitCode {
    ringmesh_launcher::main()
}
