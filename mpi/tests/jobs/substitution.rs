//! The launcher puts our MPI library in place of the one that a program was built with, and disturbs nothing else.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use ringmesh_tests::{Finish, Job, Program, prefix, scratch, shielded};

/// Another MPI, in which every job has one rank.
const OTHER_MPI: &str = "int MPI_Init() { return 0; } int MPI_Finalize() { return 0; }
                         int MPI_Comm_size(long comm, int *size) { *size = 1; return 0; }";

/// Prints the size of the job. `WORLD` is the value of `MPI_COMM_WORLD`.
const LINKED: &str = r#"#include <stdio.h>
    int MPI_Init(void *, void *), MPI_Comm_size(long, int *), MPI_Finalize(void);
    int main(void) { int n; MPI_Init(0, 0); MPI_Comm_size(WORLD, &n); printf("%d\n", n); return MPI_Finalize(); }"#;

/// The same, with the first of its arguments that `dlopen` finds.
const LOADING: &str = r#"#include <dlfcn.h>
    #include <stdio.h>
    #define CALL(name, types) ((int (*)types)dlsym(mpi, #name))
    int main(int count, char **names) {
        void *mpi = 0;
        int n;
        while (!mpi && *++names) mpi = dlopen(*names, RTLD_NOW);
        CALL(MPI_Init, (void *, void *))(0, 0);
        CALL(MPI_Comm_size, (long, int *))(WORLD, &n);
        printf("%d\n", n);
        return CALL(MPI_Finalize, (void))();
    }"#;

const MPICH: &str = "-DWORLD=0x44000000";
const STANDARD: &str = "-DWORLD=0x101";

/// A package's folder. Its programs find its libraries by `DT_RPATH`, as conda's do.
struct Package(PathBuf);

impl Package {
    fn new(name: &str) -> Package {
        let folder = scratch().join("packages").join(name);
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        Package(folder)
    }

    fn compile(&self, name: &str, source: &str, flags: &[&str]) -> PathBuf {
        fs::write(self.0.join("source.c"), source).unwrap();
        let mut cc = shielded(Path::new("cc"));
        cc.current_dir(&self.0).args(["source.c", "-o", name, "-Wl,-rpath,$ORIGIN,--disable-new-dtags,--no-as-needed"]);
        cc.args(flags).finish().success();
        self.0.join(name)
    }

    fn library(&self, soname: &str, source: &str, flags: &[&str]) -> PathBuf {
        self.compile(soname, source, &[&["-shared", "-fPIC", &format!("-Wl,-soname,{soname}")], flags].concat())
    }

    fn program(&self, source: &str, flags: &[&str]) -> Program {
        Program::file(self.compile("program", source, flags))
    }
}

fn on_two(program: &Program) -> Job {
    program.job(2, "auto")
}

#[test]
fn every_name_of_a_supported_abi_is_replaced() {
    let package = Package::new("names");
    for (soname, world) in [
        ("libmpi.so.12", MPICH),
        ("libmpich.so.12", MPICH),
        ("libmpi_gnu_123.so.12", MPICH),
        ("libmpi-0a1b2c3d.so.12.4.3", MPICH),
        ("libmpi_abi.so.1", STANDARD),
    ] {
        package.library(soname, OTHER_MPI, &[]);
        let program = package.program(LINKED, &[world, soname]);
        assert_eq!(on_two(&program).run().success(), "2\n2\n", "{soname}");
        assert_eq!(on_two(&program).flag("--keep-mpi-library").run().success(), "1\n1\n", "{soname}");
    }
}

#[test]
fn a_script_passes_the_substitution_on_unless_it_is_turned_off() {
    let package = Package::new("script");
    package.library("libmpi.so.12", OTHER_MPI, &[]);
    let program = package.program(LINKED, &[MPICH, "libmpi.so.12"]);
    let script = || on_two(&Program::file("sh")).arg("-c").arg("\"$0\"; true").arg(program.path());
    assert_eq!(script().run().success(), "2\n2\n");
    let of_an_outer_job = prefix().join("lib/libringmesh-audit.so");
    let kept = script().env("LD_AUDIT", of_an_outer_job).env("RINGMESH_KEEP_MPI_LIBRARY", "1");
    assert_eq!(kept.run().success(), "1\n1\n");
}

#[test]
fn dlopen_gets_the_abi_of_the_file_that_it_names() {
    for (soname, world) in [("libmpi.so.12", MPICH), ("libmpi_abi.so.1", STANDARD)] {
        let package = Package::new("dlopen");
        let (library, link) = (package.library(soname, OTHER_MPI, &[]), package.0.join("libmpi.so"));
        symlink(soname, &link).unwrap();
        let program = package.program(LOADING, &[world, "-ldl"]);
        for name in [Path::new(soname), &library, Path::new("libmpi.so"), &link] {
            assert_eq!(on_two(&program).arg(name).run().success(), "2\n2\n", "{}", name.display());
        }
    }
}

#[test]
fn a_file_that_is_no_library_is_left_to_the_dynamic_linker() {
    let package = Package::new("no-library");
    let whole = fs::read(package.library("libmpi.so.12", OTHER_MPI, &[])).unwrap();
    let (program, file) = (package.program(LOADING, &[MPICH, "-ldl"]), package.0.join("libmpi.so"));
    for content in [&b""[..], b"INPUT(libmpi.so.12)", &whole[..70]] {
        fs::write(&file, content).unwrap();
        assert_eq!(on_two(&program).arg(&file).arg("libmpi.so.12").run().success(), "2\n2\n");
    }
}

#[test]
fn open_mpi_is_refused_only_to_those_who_would_start_it() {
    const REFUSAL: [&str; 2] = ["built for Open MPI (libmpi.so.40)", "ringmesh lacks"];
    let package = Package::new("open-mpi");
    let library = package.library("libmpi.so.40", OTHER_MPI, &[]);
    symlink(&library, package.0.join("libmpi.so")).unwrap();

    let loading = package.program(LOADING, &[MPICH, "-ldl"]);
    on_two(&loading).arg("libmpi.so.40").run().fails(126, &REFUSAL);
    assert_eq!(on_two(&loading).arg("libmpi.so").arg("libmpi.so.12").run().success(), "2\n2\n");

    let bystander = package.program("int main(void) { return 0; }", &["libmpi.so.40"]);
    on_two(&bystander).run().success();

    let linked = package.program(LINKED, &[MPICH, "-fno-plt", "libmpi.so.40"]);
    on_two(&linked).run().fails(126, &REFUSAL);
    fs::remove_file(library).unwrap();
    on_two(&linked).run().fails(126, &REFUSAL);
}

#[test]
fn a_library_may_have_much_thread_local_storage() {
    const LIBRARY: &str = "__thread char cache[100000] = {7}; int first(void) { return cache[0]; }";
    let package = Package::new("tls");
    for (model, value) in [("initial-exec", "first()"), ("global-dynamic", "cache[0]")] {
        package.library("libcache.so", LIBRARY, &[&format!("-ftls-model={model}")]);
        let source = format!(
            r#"#include <stdio.h>
            extern __thread char cache[];
            int first(void);
            int main(int count, char **words) {{ return !printf("%d %d [%s] %s\n", {value}, count, words[1], words[2]); }}"#
        );
        let job = package.program(&source, &["libcache.so"]).job(1, "auto");
        assert_eq!(job.arg("").arg("a b").run().success(), "7 3 [] a b\n");
    }
}
