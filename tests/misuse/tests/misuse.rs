//! What the compiler says when `#[tool]` is misused. The cases have no `serde` or `schemars` of their own.

#[test]
#[ignore = "compiles the dependencies again; `.ci/tools` runs it"]
fn misuse_is_an_error_that_says_what_to_write() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
