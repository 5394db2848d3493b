//! The compiler wrappers, in a prefix with stand-ins for the library and the Fortran compiler.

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

#[test]
fn each_fortran_compiler_gets_its_modules_once() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().canonicalize().unwrap();
    install(RINGMESH, &folder.join("bin/ringmesh"));
    symlink("ringmesh", folder.join("bin/mpifort")).unwrap();
    // A stand-in compiler. Its name is its version, and it notes each compilation.
    let compiler = "#!/bin/sh\n[ $1 = --version ] && exec echo GNU Fortran $0\n\
                    echo $0 >>$NOTES; grep -q good $2 && touch mpi.mod || { echo bad source >&2; exit 1; }\n";
    fs::write(folder.join("compiler"), compiler).unwrap();
    let shell = |line: &str| {
        let mut command = Command::new("sh");
        command.args(["-ec", line]).current_dir(&folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", folder.join("home")).env("NOTES", folder.join("notes")).finish()
    };
    shell("mkdir include lib; touch include/mpi.h; echo good >include/mpi_modules.F90").success();
    shell("for name in a b c; do cp compiler $name; chmod +x $name; done").success();
    let modules = |compiler: &str| {
        let folder = shell(&format!("bin/mpifort -fc=./{compiler} --showme:moddir")).success().trim_end().to_owned();
        assert!(fs::exists(format!("{folder}/mpi.mod")).unwrap());
        std::path::PathBuf::from(folder)
    };

    assert!(modules("a").starts_with(folder.join("lib")));
    assert_ne!(modules("a"), modules("b"));
    assert_eq!(fs::read_to_string(folder.join("notes")).unwrap().lines().count(), 2);

    shell("rm -r lib; touch lib").success();
    assert!(modules("c").starts_with(folder.join("home/.cache")));

    let failed = shell("echo bad >include/mpi_modules.F90; bin/mpifort -fc=./c -show 2>&1").success().to_owned();
    assert!(failed.contains("only mpif.h is sure to work") && failed.contains("bad source"), "{failed}");
    assert!(failed.ends_with("-lmpifort_abi -lmpi_abi\n"), "{failed}");
}
