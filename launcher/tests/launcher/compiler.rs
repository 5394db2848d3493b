//! `mpicc` and `mpicxx`, in a prefix with a stand-in library.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::harness::*;

#[test]
fn a_moved_prefix_builds_programs_that_find_their_library() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().canonicalize().unwrap();
    install(RINGMESH, &folder.join("first/bin/ringmesh"));
    let shell = |line: &str| {
        Command::new("sh")
            .args(["-ec", line])
            .current_dir(&folder)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .finish()
    };
    symlink("ringmesh", folder.join("first/bin/mpicc")).unwrap();
    shell("first/bin/mpicc -show").fails(1, &["no mpi.h", "xtask install"]);
    fs::write(folder.join("main.c"), "#include <mpi.h>\nint main(void) { return answer() - 42; }\n").unwrap();
    let stand_in = "mkdir first/include first/lib; echo 'int answer(void);' >first/include/mpi.h
        echo 'int answer(void) { return 42; }' | cc -shared -fPIC -xc - -o first/lib/libmpi_abi.so
        mv first 'my mpi'; ln -s 'my mpi/bin/mpicc' .; ln -s mpicc mpicxx";
    shell(stand_in).success();

    shell("./mpicc -Werror -c main.c; ./mpicc main.o -o linked; ./linked; ./mpicc -v 2>/dev/null").success();
    shell("eval \"$(./mpicc -show main.c -o shown)\"; ./shown").success();
    let prefix = folder.join("my mpi").display().to_string();
    let compile = format!("-I\"{prefix}/include\"");
    let link = format!("-L\"{prefix}/lib\" -Wl,\"-rpath,{prefix}/lib\" -lmpi_abi");
    for (line, answer) in [
        ("./mpicc -show", format!("cc {compile} {link}")),
        ("./mpicxx --showme -c a.cc", format!("c++ {compile} -c a.cc")),
        ("./mpicc -showme:compile", compile.clone()),
        ("./mpicc --showme:link", link),
        ("RINGMESH_CC='ccache gcc' ./mpicc -compile-info", format!("ccache gcc {compile}")),
    ] {
        assert_eq!(shell(line).success().trim_end(), answer);
    }
    shell("./mpicc -cc=absent-cc main.c").fails(127, &["absent-cc"]);
}
