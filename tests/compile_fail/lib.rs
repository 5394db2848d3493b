//! Each file of `cases/` must fail to compile, with the errors beside it. `TRYBUILD=overwrite` writes those anew.

#[cfg(feature = "trybuild")]
#[test]
fn misuses_do_not_compile() {
    trybuild::TestCases::new().compile_fail("cases/*.rs");
}
